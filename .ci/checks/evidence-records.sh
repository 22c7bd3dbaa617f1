#!/usr/bin/env bash
# Other people's software reads our stamps.
source .ci/lib.sh
need javac:default-jdk-headless /usr/share/java/bcpkix.jar:libbcpkix-java
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

sizes=(1 2 7 1000)
go run ./scripts/internal/records "$work" "${sizes[@]}"
export CLASSPATH=$work:/usr/share/java/bcpkix.jar:/usr/share/java/bcprov.jar:/usr/share/java/bcutil.jar
javac -d "$work" .ci/checks/CheckRecords.java
for size in "${sizes[@]}"; do
	java CheckRecords "$work/tsa.pem" "$work/$size" "$size"
done
