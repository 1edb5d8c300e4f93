#!/usr/bin/env bash
# A TEST DOUBLE of a one-host LSF (test/doubles/lsf), since IBM LSF cannot be installed. It needs Node, and not root.
#   lsf-double.sh up     start it, and return once it answers
#   lsf-double.sh env    print the exports that put it on PATH:  eval "$(lsf-double.sh env)"
#   lsf-double.sh down   kill its jobs and stop it
# `up` reads LSF_DOUBLE_DIALECT (ibm or volclava), LSF_DOUBLE_CLEAN_PERIOD (seconds), LSF_DOUBLE_MAX_PEND,
# LSF_DOUBLE_MAX_ARRAY and LSF_DOUBLE_SLOTS. Only the user who started it can use it.
set -euo pipefail

double=$(cd "$(dirname "$0")/../doubles/lsf" && pwd)
state=${FLOW_CLUSTER_DIR:-/var/tmp/flow-clusters-$EUID}/lsf-double

die() { echo "lsf-double.sh: $*" >&2; exit 1; }
alive() { [[ -s $state/pid ]] && grep -qszxF "$state" "/proc/$(<"$state/pid")/cmdline"; }
gone() { ! alive; }
wait_for() {
  local end=$((SECONDS + 30))
  until "$@" &>/dev/null; do ((SECONDS < end)) || return 1; sleep 0.05; done
}

up() {
  [[ ${LSF_DOUBLE_DIALECT:-ibm} =~ ^(ibm|volclava)$ ]] || die "LSF_DOUBLE_DIALECT is ibm or volclava"
  alive && return
  rm -f "$state/address"
  mkdir -p "$state/bin"
  local name
  for name in bsub bjobs bkill bresume bmod bhist bparams bqueues busers bhosts lsid lshosts lsinfo; do
    ln -sf "$double/client.sh" "$state/bin/$name"
  done
  setsid node "$double/daemon.mjs" "$state" </dev/null &>"$state/log" &
  echo $! >"$state/pid"
  wait_for "$state/bin/lsid" || die "it does not answer, see $state/log"
}

down() {
  if alive; then
    kill -CONT "$(<"$state/pid")"
    kill "$(<"$state/pid")"
    wait_for gone || kill -KILL "$(<"$state/pid")"
  fi
  rm -f "$state/pid" "$state/address"
}

case ${1:-} in
  up) up ;;
  down) down ;;
  env) printf 'export LSF_ENVDIR=%q PATH=%q:"%s"\n' "$state" "$state/bin" "\$PATH" ;;
  *) die "usage: lsf-double.sh up|env|down" ;;
esac
