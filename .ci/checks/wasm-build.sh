#!/usr/bin/env bash
# What a verdict and its report rest on needs no operating system.
source .ci/lib.sh
GOOS=js GOARCH=wasm go build ./verify ./metrics ./trust ./bundle ./internal/report
