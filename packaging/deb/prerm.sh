#!/bin/sh
set -e
# The data in /var/lib/laterq stays, also after a purge.
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  systemctl disable --now laterq.service
fi
