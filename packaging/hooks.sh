#!/bin/sh
# The install and removal steps of both packages. Each package script is this file, followed by a call.

# Present once the package has enabled the enrolment socket, so that an upgrade respects an admin who disabled it.
ENROLL_STAMP=/var/lib/misc/offramp-enroll.enabled

booted() { [ -d /run/systemd/system ]; }

reload_units() { if booted; then systemctl daemon-reload || true; fi; }

# A DPU listens on tmfifo for its host's `offramp enroll`.
listen_for_enrolment() {
  timeout 60 offramp detect --json 2>/dev/null | grep -q '"role": "dpu"' || return 0
  if [ ! -e "$ENROLL_STAMP" ]; then
    case $(systemctl is-enabled offramp-enroll.socket) in
      masked*) ;;
      *) systemctl --quiet enable offramp-enroll.socket || return ;;
    esac
    install -D -m 644 /dev/null "$ENROLL_STAMP"
  fi
  if booted && systemctl --quiet is-enabled offramp-enroll.socket; then systemctl start offramp-enroll.socket; fi
}

# Never starts or restarts an agent: jobs may be running.
after_install() {
  systemd-sysusers offramp.conf
  reload_units
  listen_for_enrolment || echo "offramp: cannot listen for enrolment; see: systemctl status offramp-enroll.socket" >&2
  booted || return 0
  for unit in offramp-host offramp-dpu; do
    if systemctl --quiet is-active "$unit"; then
      echo "$unit still runs the version it started with. When its jobs can spare it: systemctl restart $unit"
    fi
  done
}

# Stopping an agent waits for its drain. Enrolment stops first, as it could start an agent again.
before_removal() {
  units="offramp-enroll.socket offramp-ca.service offramp-host.service offramp-dpu.service offramp-launcher.socket"
  if booted; then
    systemctl stop offramp-enroll.socket 'offramp-enroll@*.service' || true
    # shellcheck disable=SC2086
    systemctl stop $units || true
  fi
  for unit in $units; do systemctl --quiet disable "$unit" || true; done
  rm -f "$ENROLL_STAMP"
}

# The user stays, and so does /etc/offramp, with the settings, the certificates and perhaps the CA.
purge() { rm -rf /var/lib/offramp /var/cache/offramp /var/cache/offramp-ca /var/cache/offramp-enroll /run/offramp; }
