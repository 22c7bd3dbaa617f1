#!/usr/bin/env bash
# Runs the tests that need PostgreSQL, and the service's whole suite with its store there, against Debian's server and
# its PgBouncer. None may be skipped.
source .ci/lib.sh
PATH=$PATH:/usr/sbin
compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb:postgresql
need psql:postgresql-client pgbouncer:pgbouncer nginx:nginx jq:jq node:nodejs openssl:openssl

# The service refuses fsync = off. In memory a sync is free, and only a power cut could tell.
memory=$(df --output=avail /dev/shm 2>/dev/null | tail -1) || true
((${memory:-0} > 1 << 20)) && servers=/dev/shm || servers=${TMPDIR:-/tmp}

# Several tests only wait, for a timeout or for the spare server, so more run at once than there are cores.
run_tests() {
	ODEXA_TEST_FULL=1 ODEXA_TEST_STORE=postgres go test -count=1 -json -parallel 6 ./exchange ./exchange/service/...
	ODEXA_TEST_FULL=1 ODEXA_TEST_STORE=postgres go test -count=1 -json -parallel 6 \
		-run 'PostgreSQL|TheService|ARestore|Unpaid' ./bundle ./internal/cli
	ODEXA_TEST_STORE=pgbouncer go test -count=1 -json -run 'Instances|Restore|Signs|Provisioning' ./exchange
}
ODEXA_TEST_POSTGRES_DIR=$servers scripts/with-postgres bash -ec "$(declare -f run_tests); run_tests" | refuse_skips
