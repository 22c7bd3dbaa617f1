#!/usr/bin/env bash
# Holds the exported API against release da40063.
#
# .ci/api/da40063.zip is what `apidiff -m -w` wrote at that release, less the entries
# of internal packages. .ci/api/allowed.txt has the only changes allowed: three
# aliases whose internal target moved, and their uses. verify/aliases_test.go pins
# what apidiff cannot see of them.
source .ci/lib.sh

apidiff=golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
module=$(go list -m)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# It exits 0 whatever it finds, and names each internal package on standard error.
if ! go run "$apidiff" -m -incompatible .ci/api/da40063.zip "$module" >"$scratch/found" 2>"$scratch/errors"; then
	cat "$scratch/errors"
	exit 1
fi
if ! sed "s#$module/##g" "$scratch/found" | LC_ALL=C sort | diff .ci/api/allowed.txt -; then
	echo 'the exported API is not compatible with release da40063: ">" marks a break, and "<" an allowance that no longer applies'
	exit 1
fi
