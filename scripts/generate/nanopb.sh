#!/usr/bin/env bash
# Writes the C library's message code from proto/, into clients/c/gen or the folder given. It needs Debian's nanopb, so
# the output is committed: users build the library with a C compiler alone.
set -euo pipefail
cd "$(dirname "$0")/../.."

out=${1:-clients/c/gen}
described=$(mktemp)
trap 'rm -f "$described"' EXIT
unused=()
for file in proto/offramp/v1/*.proto; do
  [[ $file == */common.proto ]] || unused+=(-x "${file#proto/}")
done
for name in common collectives one_sided pool; do
  node_modules/.bin/buf build --path "proto/offramp/v1/$name.proto" --exclude-source-info --as-file-descriptor-set \
    --output "$described#format=binpb"
  /usr/bin/python3 -B /usr/bin/nanopb_generator.py --quiet --options-file clients/c/messages.options "${unused[@]}" \
    --output-dir "$out" "$described"
done
