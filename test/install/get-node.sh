#!/usr/bin/env bash
# get-node.sh VERSION
# Prints the folder that holds conda-forge's build of that Node. It is downloaded on first use.
set -euo pipefail

version=$1
nodes=${FLOW_TEST_NODES:-${XDG_CACHE_HOME:-$HOME/.cache}/flow-test-nodes}
mkdir -p "$nodes"

# The tests ask for several versions at once, and micromamba's downloads share one cache.
exec 9>"$nodes/lock"
flock 9
if [[ ! -e $nodes/$version/complete ]]; then
  rm -rf "${nodes:?}/$version"
  micromamba create --yes --quiet --prefix "$nodes/$version" \
    --override-channels --channel conda-forge "nodejs=$version" >&2
  touch "$nodes/$version/complete"
fi
echo "$nodes/$version/bin"
