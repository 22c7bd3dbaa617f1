#!/usr/bin/env bash
# Holds the manual's GitHub workflow to GitHub's rules.
source .ci/lib.sh
need_conda actionlint actionlint
actionlint docs/examples/nightly-github.yml
