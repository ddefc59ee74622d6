#!/bin/sh
set -e
# An upgrade restarts a running server. A first install starts none.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload
  systemctl try-restart laterq.service
fi
