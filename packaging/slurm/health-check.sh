#!/bin/sh
# Slurm's HealthCheckProgram. It drains a node whose Offramp is faulty, and undoes only its own drains.
set -u

# slurmd passes on no PATH. Add Slurm's folder, if it is elsewhere.
PATH=$PATH:/usr/local/bin:/usr/bin
# The prefix of every reason that this script sets.
MARK='offramp-health: '
node=${SLURMD_NODENAME:-$(hostname -s)}

read_node() { record=$(scontrol --all show node "$node") || exit; }
field() { printf '%s\n' "$record" | sed -n "s/^ *$1=//p" | head -n 1; }

# Prints the fault, or nothing. slurmd kills a check after 60 s.
find_fault() {
  printed=$(timeout --kill-after=2 30 offramp status --check --dpus "${OFFRAMP_HEALTH_DPUS:-1}" 2>&1)
  status=$?
  case $status in
    0) ;;
    124 | 137) echo "offramp status --check gave no answer in 30 s" ;;
    *) printf '%s\n' "${printed:-offramp status --check exited with $status}" | tail -n 1 | cut -c 1-200 ;;
  esac
}

fault=
read_node
case ,$(field AvailableFeatures), in
  *,offramp,*)
    fault=$(find_fault)
    # An admin may have acted during the check.
    read_node
    ;;
esac

state=$(field State | cut -d ' ' -f 1)
# Slurm appends who set it, and when.
reason=$(field Reason | sed 's/ \[[^][]*\]$//')
case $reason in "" | "$MARK"*) ;; *) exit 0 ;; esac
# `scontrol reboot` drains too, and keeps the reason that it finds.
case $state in *REBOOT*) exit 0 ;; esac

case $state in *DRAIN*) drained=$reason ;; *) drained= ;; esac
if [ -n "$fault" ]; then
  [ "$drained" = "$MARK$fault" ] || scontrol update NodeName="$node" State=DRAIN Reason="$MARK$fault"
elif [ -n "$drained" ]; then
  # RESUME would also bring back a node that Slurm has since set down.
  scontrol update NodeName="$node" State=UNDRAIN
fi
