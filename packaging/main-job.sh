#!/usr/bin/env bash
# Usage: main-job.sh LATERQ... -- SERVER...
# Starts the server, and sees a paid order's timer cancelled and an unpaid one's delivered.
set -euo pipefail

laterq=()
while [ "$1" != -- ]; do
  laterq+=("$1")
  shift
done
shift

"$@" &
trap 'kill $!; wait' EXIT
for _ in {1..100}; do
  "${laterq[@]}" health 2>/dev/null && break
  sleep 0.1
done

"${laterq[@]}" send orders "close A-1001" --in 1h --key A-1001
"${laterq[@]}" send orders "close A-1002" --in 1h --key A-1002
"${laterq[@]}" cancel orders --key A-1001
"${laterq[@]}" reschedule orders --key A-1002 --in 100ms
timeout 10 "${laterq[@]}" recv orders --count 1 | grep "close A-1002"
"${laterq[@]}" list orders --key A-1001 | grep cancelled
