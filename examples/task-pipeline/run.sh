#!/usr/bin/env bash
# Installs the client, starts a server on a throwaway folder, and runs pipeline.py against it.
set -euo pipefail
cd "$(dirname "$0")/../.."
target=${CARGO_TARGET_DIR:-target}

if [ -z "${LATERQ_BINARY:-}" ]; then
  cargo build --package laterq
  LATERQ_BINARY=$target/debug/laterq
fi
venv=$target/task-pipeline
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/pip" install --quiet --disable-pip-version-check ./clients/python

folder=$(mktemp -d)
env -i "$LATERQ_BINARY" serve --listen 127.0.0.1:0 --data "$folder/data" >"$folder/log" 2>&1 &
server=$!
trap 'kill $server; wait $server; rm -r "$folder"' EXIT
until url=$(grep -som1 'http://127.0.0.1:[0-9]*' "$folder/log" | head -n1); do
  kill -0 $server || { cat "$folder/log"; exit 1; }
  sleep 0.1
done

"$venv/bin/python" -u examples/task-pipeline/pipeline.py "$url"
