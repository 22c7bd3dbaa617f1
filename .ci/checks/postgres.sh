#!/usr/bin/env bash
# Runs the tests that need PostgreSQL against Debian's server and its PgBouncer. None may be skipped.
source .ci/lib.sh
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb:postgresql
need psql:postgresql-client /usr/sbin/pgbouncer:pgbouncer

log=$(mktemp)
trap 'rm -f "$log"' EXIT
scripts/with-postgres go test -count=1 -v -run PostgreSQL ./bundle ./internal/cli >"$log" 2>&1 || { cat "$log"; exit 1; }
if grep -E -e '--- SKIP|no tests to run' "$log"; then exit 1; fi
grep -E '^(--- PASS|ok)' "$log"
