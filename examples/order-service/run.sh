#!/usr/bin/env bash
# Builds what is needed, then runs a broker and the order service until Ctrl-C.
# Both keep their files in ./data, under the folder that this is called from.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$here/../..
laterq=${LATERQ_BINARY:-}

if [[ -z $laterq ]]; then
  cargo build --manifest-path "$root/Cargo.toml" --package laterq
  laterq=${CARGO_TARGET_DIR:-$root/target}/debug/laterq
fi
mvn -B -q -f "$root/clients/java" install -DskipTests
mvn -B -q -f "$here" package -DskipTests

exec 3< <(exec "$laterq" serve --data data/laterq --test-clock)
broker=$!
# It prints "laterq listening on URL" once it serves. If it fails to start, so does this read.
read -r _ _ _ url <&3
echo "The broker is at $url"

java -XX:TieredStopAtLevel=1 -jar "$here/target/order-service.jar" --laterq.url="$url" "$@" &
service=$!
trap 'kill "$service" "$broker" 2>/dev/null || true; wait' EXIT
wait "$service"
