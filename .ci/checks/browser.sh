#!/usr/bin/env bash
# Builds verify.html, and drives it in headless Chromium from file://.
# With SCREENSHOTS=DIR it also saves pictures of the page and of a report.
source .ci/lib.sh
need chromium:chromium chromedriver:chromium-driver /usr/lib/python3/dist-packages/selenium:python3-selenium

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
go run ./internal/browser/page -o "$work/verify.html"
go build -o "$work/odexa-evidence" .
PAGE=$work/verify.html PROGRAM=$work/odexa-evidence /usr/bin/python3 -B internal/browser/page/page_test.py "$@"
