#!/bin/sh
# Removal stops the agent, after its drain. An upgrade leaves it running.
set -e
[ "$1" = remove ] || exit 0

if [ -d /run/systemd/system ]; then systemctl stop offramp-host offramp-dpu offramp-launcher.socket || true; fi
systemctl --quiet disable offramp-host offramp-dpu offramp-launcher.socket || true
