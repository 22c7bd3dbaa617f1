#!/usr/bin/env bash
# Runs the tests of archives in buckets against MinIO. None may be skipped.
source .ci/lib.sh
need curl:curl
need_conda minio minio-server

log=$(mktemp)
trap 'rm -f "$log"' EXIT
scripts/with-minio go test -count=1 -v -run Bucket ./archive ./internal/cli >"$log" 2>&1 || { cat "$log"; exit 1; }
if grep -E -e '--- SKIP|no tests to run' "$log"; then exit 1; fi
grep -E '^(--- PASS|ok)' "$log"
