#!/usr/bin/env bash
# What a verdict and its report rest on needs no operating system.
source .ci/lib.sh
# verify.html is built with -trimpath, so the two builds share what is compiled.
GOOS=js GOARCH=wasm go build -trimpath ./verify ./metrics ./trust ./bundle ./internal/report
