#!/usr/bin/env bash
# Runs each fuzz target on 5,000 inputs beyond its seeds.
# Go saves an input that fails under the package's testdata/fuzz.
source .ci/lib.sh

git grep -oP '^func \KFuzz\w+' -- '*_test.go' | while IFS=: read -r file target; do
	GOGC=400 go test -run '^$' -fuzz "^$target\$" -fuzztime 5000x -fuzzminimizetime 0x "./$(dirname "$file")"
done
