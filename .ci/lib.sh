# Shared by .ci/run and the scripts in .ci/checks, which run from the repository's root.
set -euo pipefail

step() { printf '\n== %s (at %ss)\n' "$1" "$SECONDS"; }

# need PROGRAM:PACKAGE... installs the Debian package of each program that is
# missing. A file's absolute path may stand for the program.
need() {
	local pair missing=() sudo=()
	for pair; do
		[[ -e ${pair%:*} ]] || command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" apt-get update -qq
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}"
}

# need_conda PROGRAM PACKAGE puts conda-forge's build of a program on PATH.
need_conda() {
	command -v "$1" >/dev/null && return
	local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/odexa-evidence-ci/$2
	[[ -x $prefix/bin/$1 ]] || micromamba create -y -q -p "$prefix" -c conda-forge "$2"
	PATH=$PATH:$prefix/bin
}

# refuse_skips [EXCUSE] reads the output of `go test -json`, and prints each package's result and what failed.
# With pipefail a failed test fails the pipe. It also fails if no test passed,
# or if one was skipped whose output does not match the regular expression EXCUSE.
refuse_skips() {
	jq -sj --arg excuse "${1:-}" '
		def output: map(.Output // "") | join("");
		def did($action): any(.Action == $action);
		def unexcused: did("skip") and ($excuse == "" or (output | test($excuse) | not));
		(map(select(.Test)) | group_by([.Package, .Test])) as $tests
		| ($tests[] | select(did("pass") or did("skip") | not) | output),
		  (map(select(.Test | not)) | output | gsub("(?m)^PASS\n"; "")),
		  ($tests | map(select(unexcused) | output) | select(length > 0) | "skipped:\n" + add | halt_error(1)),
		  ($tests | select(any(did("pass")) | not) | "no test passed\n" | halt_error(1))'
}

# free_port prints a loopback port that the system has just called free.
free_port() {
	python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}
