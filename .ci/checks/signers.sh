#!/usr/bin/env bash
# Runs a live exchange and its exports with keys that cannot be read: SoftHSM's through ssh-agent, and Vault's.
source .ci/lib.sh
need curl:curl jq:jq openssl:openssl softhsm2-util:softhsm2 pkcs11-tool:opensc ssh-agent:openssh-client
need_conda vault vault

scripts/with-signers go test -count=1 -json -run RealSigners ./internal/cli | refuse_skips
