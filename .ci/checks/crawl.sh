#!/usr/bin/env bash
# Runs docs/crawler.md as written, behind nginx, and holds it to what it promises.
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
	((status == 0)) || tail -n 20 "$work"/*.log
	rm -rf "$work"
}
trap finish EXIT
go build -o "$work/bin/odexa-evidence" .
PATH=$work/bin:$PATH
unset ODEXA_TRUST
cd "$work"

site=$(free_port)
ports="s/8443/@site/g; s/8444/@service/g; s/8445/@gateway/g; s/8446/@plain/g"
ports+="; s/@site/$site/g; s/@service/$(free_port)/g; s/@gateway/$(free_port)/g; s/@plain/$(free_port)/g"

# blocks PAGE HEADING prints the shell blocks of one section, with free ports.
blocks() {
	awk -v heading="## $2" '/^## / { inside = $0 == heading } /^```$/ { code = 0 } inside && code; /^```sh$/ { code = 1 }' "$docs/$1" | sed "$ports"
}
expect() { [[ $2 == "$3" ]] || { echo "$1: got '$2', want '$3'"; exit 1; }; }
anonymous() { curl -s --path-as-is --cacert tls.pem "https://localhost:$site$1" "${@:2}"; }

source <(for section in 'A certificate' Keys 'The origin' 'The store'; do blocks exchange.md "$section"; done)
source <(blocks crawler.md 'The publisher')
# The guide waits for the last end as long as it takes, and a check must not.
sleep() { ((SECONDS - began < 120)) && command sleep "$@"; }
began=$SECONDS
source <(blocks crawler.md 'The crawler') > crawler.log

expect 'the front page' "$(anonymous /)" 'Welcome to the harbour.'
expect robots.txt "$(anonymous /robots.txt)" 'User-agent: *'
for path in /articles/1.html //articles/1.html /%61rticles/1.html /./articles/1.html /x/../articles/1.html /articles%2f1.html '/articles;a/1.html' '/articles/1.html?a'; do
	answers=$(anonymous "$path" -L; anonymous "$path" -r 0-30; anonymous "$path" -H 'Authorization: Bearer none')
	[[ $answers != *'High water'* ]] || { echo "an anonymous reader got $path"; exit 1; }
done
expect collected "$(jq -s 'map(select(.outcome == "collected")) | length' collected.jsonl)" 200
expect 'the page that was read' "$(grep -cx 'High water, article Tide_(physics).' crawler.log)" 1
expect 'files with pages' "$(grep -rl 'High water' crawl || true)" ''

source <(blocks crawler.md 'The auditor')
expect 'bundles within retention' "$(grep -c '"retention":"within"' verified.jsonl)" 200
