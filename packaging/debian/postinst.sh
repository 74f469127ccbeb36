#!/bin/sh
# Never starts or restarts an agent: jobs may be running, and only the admin knows which side this machine is.
set -e
[ "$1" = configure ] || exit 0

systemd-sysusers offramp.conf
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || true
for unit in offramp-host offramp-dpu; do
  if systemctl --quiet is-active "$unit"; then
    echo "$unit still runs the version it started with. When its jobs can spare it: systemctl restart $unit"
  fi
done
