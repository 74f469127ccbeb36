#!/bin/sh
# Stands in for ssh to a host of a --netns lab: remote-shell.sh [-OPTION...] ADDRESS COMMAND...
# As there, the command gets a fresh environment, a hostname of its own, and an agent at the default path.
# $MACHINES/ADDRESS.enter runs its arguments in that host's namespaces, and $MACHINES/ADDRESS.socket names its agent.
while [ "${1#-}" != "$1" ]; do shift; done
machine=$MACHINES/$1
shift
# shellcheck disable=SC2016
exec env -i PATH="$PATH" HOME="$HOME" MACHINES="$MACHINES" sh "$machine.enter" unshare --uts sh -ec '
  hostname "$(basename "$0" | tr . -)"
  mount -t tmpfs tmpfs /run
  mkdir /run/offramp
  for suffix in "" .lane; do ln -s "$(cat "$0.socket")$suffix" "/run/offramp/agent.sock$suffix"; done
  exec sh -c "$1"' "$machine" "$*"
