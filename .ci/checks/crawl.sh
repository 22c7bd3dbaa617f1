#!/usr/bin/env bash
# Runs docs/paywall.md and docs/crawler.md as written, behind nginx, and holds them to what they promise.
source .ci/lib.sh
PATH=$PATH:/usr/sbin
need nginx:nginx curl:curl jq:jq openssl:openssl python3:python3

docs=$PWD/docs
work=$(mktemp -d)
finish() {
	local status=$? running
	running=$(jobs -p)
	[[ -z $running ]] || kill $running 2>/dev/null || true
	wait
	((status == 0)) || tail -n 20 ./*.log
	rm -rf "$work"
}
trap finish EXIT
go build -o "$work/bin/odexa-evidence" .
PATH=$work/bin:$PATH
unset ODEXA_TRUST
cd "$work"

# The ports of the guides, 8443 to 8449, become free ones. Those are taken together, so that no two are the same.
read -ra free < <(python3 -c 'import socket
sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(7)]
print(*(s.getsockname()[1] for s in sockets))')
site=${free[0]} ports=
for i in "${!free[@]}"; do ports+="s/:$((8443 + i))\b/:${free[i]}/g; "; done

# blocks PAGE HEADING prints the shell blocks of one section, with free ports.
blocks() {
	awk -v heading="## $2" '/^## / { inside = $0 == heading } /^```$/ { code = 0 } inside && code; /^```sh$/ { code = 1 }' "$docs/$1" | sed "$ports"
}
expect() { [[ $2 == "$3" ]] || { echo "$1: got '$2', want '$3'"; exit 1; }; }
anonymous() { curl -s --path-as-is --cacert tls.pem "https://localhost:$site$1" "${@:2}"; }

# begin FOLDER runs the part of exchange.md that both guides go on from.
begin() {
	mkdir "$work/$1" && cd "$work/$1"
	source <(for section in 'A certificate' Keys 'The origin' 'The store'; do blocks exchange.md "$section"; done)
}
# expect_guarded NAME fails if any spelling or header gives that article to someone who is not signed in.
expect_guarded() {
	local name=$1 path answers
	for path in {/,//,/./,/x/../}articles/"$name" {/%61rticles/,/articles%2f,'/articles;a/'}"$name" "/articles/$name?a"; do
		answers=$(anonymous "$path" -L; anonymous "$path" -r 0-30; anonymous "$path" -H 'Authorization: Bearer none'
			anonymous "$path" --cookie session=mallory -H 'X-Original-URI: /')
		[[ $answers != *'High water'* ]] || { echo "an anonymous reader got $path"; exit 1; }
	done
}

begin paywall
source <(blocks paywall.md 'The terms'; blocks paywall.md 'The site')
source <(blocks paywall.md 'Three visitors') > visitors.log
expect 'articles that the browsers got' "$(grep -c '^High water' visitors.log)" 1
expect 'pages that refuse' "$(grep -c '^<h1>401 ' visitors.log)" 1
expect 'the first run of the paying company' "$(jq -r .outcome awaiting.jsonl)" awaiting_payment
expect "what caches are told of a reader's page" \
	"$(anonymous /articles/tides.txt --cookie session=alice -I | tr -d '\r' | grep -i '^cache-control\|^expires')" \
	'Cache-Control: private, no-store'
expect_guarded tides.txt
source <(blocks paywall.md 'The evidence')
expect 'the companies in the evidence, and what they paid' "$(odexa-evidence archive summary --archive archive.db --by principal --json |
	jq -sc 'map([.principal_id, .answer, .amounts[].confirmed]) | sort')" '[["model-co","within","500"],["search-co","within"]]'
for bundle in outbox/*/*; do
	expect "the admissions and deliveries in $bundle" "$(odexa-evidence metrics "$bundle" --json | jq -c '.deliveries | [.admitted, .sent]')" '[1,1]'
done
expect "the gateway's journals" "$(for journal in gateway.db shop-gateway.db; do odexa-evidence gateway journal $journal --json; done | wc -l)" 2

begin crawl
source <(blocks crawler.md 'The publisher')
# The guide waits for the last end as long as it takes, and a check must not.
sleep() { ((SECONDS - began < 120)) && command sleep "$@"; }
began=$SECONDS
source <(blocks crawler.md 'The crawler') > crawler.log

expect 'the front page' "$(anonymous /)" 'Welcome to the harbour.'
expect robots.txt "$(anonymous /robots.txt)" 'User-agent: *'
expect_guarded 1.html
expect collected "$(jq -s 'map(select(.outcome == "collected")) | length' collected.jsonl)" 200
expect 'the page that was read' "$(grep -cx 'High water, article Tide_(physics).' crawler.log)" 1
expect 'files with pages' "$(grep -rl 'High water' crawl || true)" ''

source <(blocks crawler.md 'The auditor')
expect 'bundles within retention' "$(grep -c '"retention":"within"' verified.jsonl)" 200
