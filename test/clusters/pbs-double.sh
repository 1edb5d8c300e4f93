#!/usr/bin/env bash
# A TEST DOUBLE of a one-host OpenPBS (test/doubles/pbs), since no package has a PBS server. It
# needs Node, and not root. Only the user who started it can use it.
#   pbs-double.sh up     start it, and return once it answers
#   pbs-double.sh env    print the export that the test suite needs:  eval "$(pbs-double.sh env)"
#   pbs-double.sh login  the same, and put its commands on PATH, where they hide Grid Engine's
#   pbs-double.sh down   kill its jobs and stop it
# `up` reads PBS_DOUBLE_HISTORY (True or False) and PBS_DOUBLE_MAX_QUEUED.
set -euo pipefail

double=$(cd "$(dirname "$0")/../doubles/pbs" && pwd)
state=${FLOW_CLUSTER_DIR:-/var/tmp/flow-clusters-$EUID}/pbs-double

is_running() { [[ -s $state/pid ]] && grep -qszxF "$state" "/proc/$(<"$state/pid")/cmdline"; }

case ${1:-} in
  up)
    if is_running; then exit; fi
    mkdir -p "$state/bin"
    rm -f "$state/address"
    for name in qsub qselect qstat qhold qrls qalter qdel pbsnodes; do
      ln -sf "$double/client.sh" "$state/bin/$name"
    done
    setsid node "$double/server.mjs" "$state" </dev/null &>"$state/log" &
    echo $! >"$state/pid"
    until "$state/bin/qstat" -B &>/dev/null; do
      if ((SECONDS > 60)); then
        echo "pbs-double.sh: it does not answer, see $state/log" >&2
        exit 1
      fi
      sleep 0.05
    done
    ;;
  down)
    if is_running; then kill "$(<"$state/pid")"; fi
    while is_running && ((SECONDS < 30)); do sleep 0.05; done
    rm -f "$state/pid" "$state/address"
    ;;
  env) printf 'export FLOW_PBS_BIN=%q\n' "$state/bin" ;;
  login) printf 'export FLOW_PBS_BIN=%q PATH=%q:"%s"\n' "$state/bin" "$state/bin" "\$PATH" ;;
  *)
    echo "usage: pbs-double.sh up|env|login|down" >&2
    exit 1
    ;;
esac
