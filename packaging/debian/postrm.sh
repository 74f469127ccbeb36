#!/bin/sh
# The user stays, and so do the settings and certificates, which the admin made.
set -e

if [ "$1" = purge ]; then rm -rf /var/lib/offramp /var/cache/offramp /run/offramp; fi
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then systemctl daemon-reload || true; fi
