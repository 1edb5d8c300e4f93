#!/bin/bash -p
# Runs flow with the Node that came with it, from wherever the archive was unpacked.
#
# Tasks inherit flow's environment, so this script sets no variable: not PATH, not LD_LIBRARY_PATH
# (Node finds its libraries by a relative path that is written into it), and none of its own.
# It needs bash, since other shells drop exported functions such as `module` from the environment.
# -p keeps BASH_ENV and those functions from acting here.
set +p
set -- "$(command -p readlink -f -- "$0")" "$@"
exec "${1%/*/*}/libexec/node/bin/node" "${1%/*/*}/lib/flow/dist/flow.js" "${@:2}"
