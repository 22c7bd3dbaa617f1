#!/usr/bin/env bash
# One night of an archive: import the folder inbox, stamp, list what is new, check.
# It needs ODEXA_ARCHIVE, TSA_URL and trust.json. Keep the folder heads for the next night.
# Every step runs even if an earlier one fails. The exit code is the gravest: 1, 2, 3, 0.
set -u
mkdir -p inbox heads
touch known.txt

gravest=0
step() {
	odexa-evidence "$@"
	local code=$?
	if ((code != 0 && (gravest == 0 || code < gravest))); then gravest=$code; fi
}

step import inbox --allow-empty --known known.txt
step archive stamp --tsa "$TSA_URL"
step archive changes --since heads/reported.txt --write-head heads/reported.txt --fail-on findings,gaps,unresolved
step archive check --since heads/checked.txt --head-file heads/checked.txt --part "$(date +%u)/7" --max-age 48h --known known.txt

exit "$gravest"
