#!/usr/bin/env bash
# Other people's software reads our stamps and their renewals.
source .ci/lib.sh
need javac:default-jdk-headless /usr/share/java/bcpkix.jar:libbcpkix-java
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

export ODEXA_CACHE=$work/cache
export CLASSPATH=$work:/usr/share/java/bcpkix.jar:/usr/share/java/bcprov.jar:/usr/share/java/bcutil.jar
javac -d "$work" .ci/checks/CheckRecords.java

# check SIZE... makes batches of those sizes, which one token renews together.
check() {
	local dir=$work/$# size
	go run ./scripts/internal/records "$dir" "$@"
	for size; do
		java CheckRecords "$dir/tsa.pem" "$size" "$dir/$size"{,-renewed-1,-renewed-3}
	done
}
check 1 2 7 1000
# The renewal of a single chain has a shorter tree, or none.
check 3
# What `archive stamp --renew` keeps, as an export hands it on.
java CheckRecords "$work/1/tsa.pem" 3 "$work"/1/archive-renewed-{1,3}
