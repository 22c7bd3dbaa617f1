#!/usr/bin/env bash
# Runs the tests of archives in buckets against MinIO. None may be skipped.
source .ci/lib.sh
need curl:curl jq:jq
need_conda minio minio-server

# Of the commands' tests, these are all in the files that use a bucket.
commands=$(grep -lE 's3test|newBucketRig' internal/cli/*_test.go | xargs grep -hoP '^func \KTest\w+' | paste -sd '|')
scripts/with-minio go test -count=1 -json ./archive ./audit ./internal/archive/backend | refuse_skips
scripts/with-minio go test -count=1 -json -run "^($commands)\$" ./internal/cli | refuse_skips
