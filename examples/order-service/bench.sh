#!/usr/bin/env bash
# Measures orders a second with and without the outbox, on a MySQL and a broker of its own.
set -euo pipefail
cd "$(dirname "$0")/../.."

if [[ -z ${LATERQ_BINARY:-} ]]; then
  cargo build --profile dist --locked --package laterq
  LATERQ_BINARY=$(realpath "${CARGO_TARGET_DIR:-target}/dist/laterq")
fi
export LATERQ_BINARY MAVEN_OPTS=-XX:TieredStopAtLevel=1
mvn -B -q -f clients/java install -DskipTests
cargo run --quiet --package laterq-services --example with-mysql -- \
  mvn -B -q -f examples/order-service test -Dtest=OrdersBenchmark \
  -Dmaven.test.redirectTestOutputToFile=false -DargLine="$MAVEN_OPTS -Dhttp.maxConnections=64"
