#!/bin/bash
# Runs one element of a flow submission, on the compute node:  wrapper.sh FIRST COUNT PACK [ELEMENT]
# The submission holds this step's attempts FIRST to FIRST + COUNT - 1, PACK to an element. For each of its own, the wrapper
# checks what it needs, claims it, runs it and records the result. It needs bash 4.2 and coreutils, and exits 0 or 1.

# The submitter's shell options and exported functions are for the task, not for the wrapper.
set +aeuvxC -f
export -n SHELLOPTS BASHOPTS
unset -f cd kill printf read echo
LC_ALL=C
step=${0%/*}
steps=${step%/*}
state=${steps%/*}
workdir=${state%/.flow/*}
shard_size=1000 table_size=200 grace=5
signals=(TERM INT HUP QUIT USR1 USR2 XCPU)

# An attempt's row sets these, most of them through the line of its submission.
base=0 job='' logs='' id='' attempt=1 retries=0 retry_on='' cpus='' memory='' seconds='' patience=0
environment='' columns='' needs='' lists='' setup='' run='' image='' gpus='' submission=0
vars=() env=() unset=() inputs=() outputs=() pass=() fail=() guards=()

now() {
  if [[ -n $EPOCHREALTIME ]]; then now=${EPOCHREALTIME/,/.}; else printf -v now '%(%s)T' -1; fi
}

load() {
  local path=$step/$((serial / shard_size))/rows.$((serial % shard_size / table_size))
  if [[ $path != "$loaded" ]]; then
    mapfile -t table <"$path" || return
    loaded=$path
  fi
  local row=${table[serial % table_size]}
  [[ $row == submission=* ]] && eval "${row%% *}" && eval "${table[table_size + submission]}" && eval "$row"
}

# tables.ts puts these files in, so that a node reads one.
. src/wrapper/needs.sh
. src/wrapper/try.sh

run_attempt() {
  record=$step/$((serial / shard_size))/$serial
  [[ ! -e $step/cancelled && ! -e $record.claim ]] || return
  [[ ! -e $record.done ]] || return 0
  load || { echo "flow: cannot read attempt $serial of $step" >&2 && return 1; }
  if ! may_run; then
    [[ -n $signal || -e $record.claim ]] || : >"$record.blocked"
    return 1
  fi
  # A step that replaces this attempt tries to create the same file.
  now
  set -C
  printf 'start %s %s\n' "$now" "$HOSTNAME" >"$record.claim"
  code=$?
  set +C
  ((code == 0)) || return
  if [[ -e $step/cancelled ]]; then echo withdrawn >"$record.claim" && return 1; fi
  if [[ -e $record.done ]]; then command rm -f "$record.claim" && return; fi
  if [[ -z $upstream_file ]]; then
    upstream_file=$record.upstream
    printf '%s\n%s' "$columns" "$upstream" >"$upstream_file" || return
  fi
  began=${now%.*} deadline=${SLURM_JOB_END_TIME:-} try=0
  [[ -z $seconds ]] || deadline=$((began + seconds))
  while :; do
    run_once || outcome=signal
    if [[ $outcome == 'done' || $outcome == signal ]] || ! retries_in_place; then break; fi
    ((++try))
    printf 'start %s %s\n' "$now" "$HOSTNAME" >>"$record.claim" || return
  done
  # What status needs of a done attempt is in its claim's name. A count of tries must be there before the result is.
  named=$record.claim.$((try + 1)).$digest
  [[ $outcome != 'done' ]] || ((try == 0)) || command ln "$record.claim" "$named" 2>/dev/null
  # After a signal the wrapper cannot tell a cancel from a kill for memory, so it leaves that to the scheduler's account.
  case $outcome in
    done) : >"$record.done" ;;
    signal) false ;;
    *) : >"$record.failed" && false ;;
  esac
  code=$?
  if ((code == 0 && (try > 0 || ${#inputs[@]} > 0))); then
    if [[ -e $named ]]; then command rm -f "$record.claim"; else command mv -f "$record.claim" "$named"; fi
  fi
  [[ $upstream_file != "$record.upstream" ]] || command rm -f "$upstream_file"
  return "$code"
}

first=$1 count=$2 pack=$3 waited=0 loaded='' pid='' signal='' status=0
element=${4:-${SLURM_ARRAY_TASK_ID:-${SGE_TASK_ID:-${LSB_JOBINDEX:-}}}}
((count > pack)) || element=1
if [[ ! $element =~ ^[1-9][0-9]*$ ]] || (((element - 1) * pack >= count)); then
  echo "flow: the scheduler gave no usable array index: '$element'" >&2
  exit 1
fi

trap 'expired=1' ALRM
for name in "${signals[@]}"; do
  # shellcheck disable=SC2064
  trap "signal=\${signal:-$name}" "$name"
done
if [[ -n $SGE_JOB_SPOOL_DIR ]]; then
  # Grid Engine warns of a suspension with USR1, and then stops only the wrapper's own process group.
  trap 'relayed=1; [[ -z $pid ]] || kill -STOP -- "-$pid"' USR1
  trap 'relayed=1; [[ -z $pid ]] || kill -CONT -- "-$pid"' CONT
  # It warns of a kill with USR2, and its accounting shows no trace of a qdel that was heeded.
  trap '[[ $signal != USR2 ]] || printf "\nflow: Grid Engine ended this job at %(%FT%T%z)T\n" -1' EXIT
fi
for ((serial = first + (element - 1) * pack; serial < first + count && serial < first + element * pack; serial++)); do
  [[ -z $signal ]] || exit 1
  run_attempt || status=1
done
exit "$status"
