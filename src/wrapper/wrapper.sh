#!/bin/bash
# Runs one element of a flow submission, on the compute node:  wrapper.sh FIRST COUNT PACK [ELEMENT]
# The submission holds this step's attempts FIRST to FIRST + COUNT - 1, PACK to an element. For each of its own, the wrapper
# checks what it needs, claims it, runs it and records the result. It needs bash 4.2 and coreutils, and exits 0 or 1.

# shellcheck disable=SC2317 # Rows call `need` and `shared_need`.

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

# --- What an attempt needs ---

# Sets $found to the state of the attempt at an address. Fails if it has left no result.
look_up() {
  local path=$steps/$1 line=''
  if [[ $1 == =* ]]; then found=${1#=} && return; fi
  while :; do
    for found in 'done' failed blocked; do [[ -e $path.$found ]] && return; done
    found=blocked
    if [[ -e $path.claim ]]; then
      read -r line <"$path.claim"
      if [[ $line == withdrawn ]]; then found=cancelled && return; fi
      found=failed
    fi
    # A shared file system can be slow to show another host's file. Listing the folder makes it look again.
    [[ $line != *" $HOSTNAME" && ! -e $step/cancelled && ! -e $record.claim ]] && ((waited++ < patience)) || return 1
    command sleep 1
    command ls "${path%/*}" >/dev/null 2>&1
  done
}

# need LEAST [ADDRESS ID VALUES]...: at least LEAST of these attempts must be done. Adds their rows to $upstream.
need() {
  local least=$1 left=$((($# - 1) / 3)) succeeded=0 field=0 word task
  shift
  for word; do
    case $((field++ % 3)) in
      0) look_up "$word" || settled=0 ;;
      1) task=$word ;;
      2)
        upstream+=$task$'\t'$found$word$'\n'
        if [[ $found == 'done' ]]; then ((succeeded++)); else all_done=0; fi
        ((succeeded + --left >= least)) || return 1
        ;;
    esac
  done
  ((succeeded >= least))
}

# A need that many attempts share is judged once, by the first of them, which leaves its rows under the verdict's name.
shared_need() {
  local path=$step/$1 verdict rows
  for verdict in all some few ''; do [[ -e $path.$verdict ]] && break; done
  if [[ -z $verdict ]]; then
    local before=$upstream done_before=$all_done
    upstream='' all_done=1 settled=1
    # shellcheck source=/dev/null
    if ! . "$path"; then verdict=few; elif ((all_done)); then verdict=all; else verdict=some; fi
    if ((settled)) && printf '%s\n%s' "$columns" "$upstream" >"$record.upstream"; then
      command mv -f "$record.upstream" "$path.$verdict"
    fi
    upstream=$before$upstream all_done=$((all_done && done_before))
  elif [[ $needs == "shared_need $1" ]]; then
    upstream_file=$path.$verdict
  else
    { read -r rows && IFS= read -rd '' rows; } <"$path.$verdict"
    upstream+=$rows
  fi
  [[ $verdict == all ]] || all_done=0
  [[ $verdict != few ]]
}

may_run() {
  local guard
  upstream='' upstream_file='' all_done=1
  [[ -n $needs ]] || upstream_file=$step/upstream.tsv
  eval "${needs:-:}" || return
  ((all_done)) && return
  # What failed may yet be retried, unless the follow-ups that decide that have run.
  for guard in "${guards[@]}"; do
    look_up "$guard"
    [[ $found == 'done' ]] || return
  done
}

# --- One try ---

# Notes each input's size and modification time in $stamps, and sums them up in $digest.
stamp_inputs() {
  local ordinal present=() ordinals=() at size time term n=0
  stamps='' digest=0
  for ordinal in "${!inputs[@]}"; do
    [[ -e ${inputs[ordinal]} ]] && present+=("${inputs[ordinal]}") && ordinals+=("$ordinal")
  done
  for ((at = 0; at < ${#present[@]}; at += 1000)); do
    while read -r size time; do
      ordinal=${ordinals[n++]}
      stamps+="input $ordinal $size $time"$'\n'
      for term in $((ordinal + 1)) "$size" "${time%.*}" $((10#${time#*.})); do
        digest=$(((digest * 1000003 + term % 2147483647) % 2147483647))
      done
    done < <(LC_ALL=C exec stat -Lc '%s %.9Y' -- "${present[@]:at:1000}")
  done
}

make_output_folders() {
  local output
  for output in "${outputs[@]}"; do
    output=${output%/}
    [[ $output != ?*/* || -d ${output%/*} ]] || command mkdir -p -- "${output%/*}" || return
  done
}

header() {
  local value
  printf '# task: %s, attempt %s\n# host: %s\n# started: %(%F %T %z)T\n' "$id" "$((attempt + try))" "$HOSTNAME" -1
  for value in "${vars[@]}"; do printf '# %s=%q\n' "${value%%=*}" "${value#*=}"; done
  [[ -z $image ]] || printf '# container: %q\n' "$image"
  [[ -z $setup ]] || printf '# setup:\n#   %s\n' "${setup//$'\n'/$'\n#   '}"
  printf '# script:\n#   %s\n# ---\n' "${run//$'\n'/$'\n#   '}"
}

# Becomes the task. Its variables may have any name, so what is still needed after the first export is kept out of their way.
become_task() {
  # Before bash 4.4, -u takes an empty array for one that is unset.
  # shellcheck disable=SC2016
  __flow_command=(-c "$lists"'__flow_setup=$1 __flow_run=$2; set --; set -eo pipefail; eval "$__flow_setup"; set -euo pipefail; '\
'[[ ${__flow_empty-}:$BASH_VERSION != 1:4.[23].* ]] || set +u; eval "$__flow_run"'
    "$job" "$setup" "$run")
  __flow_exports=("${vars[@]}" "${env[@]}" "FLOW_TASK=$id" "FLOW_JOB=$job" "FLOW_ATTEMPT=$((attempt + try))" "FLOW_CPUS=$cpus"
    "FLOW_MEMORY_MB=$memory" "FLOW_DEADLINE=$deadline" "FLOW_UPSTREAM=$upstream_file")
  if [[ -n $image ]]; then
    # --bind would split the path at a comma or a colon. --mount takes CSV.
    local folder=${workdir//\"/\"\"}
    # shellcheck disable=SC2016
    __flow_command=(-c 'exec "$(type -P apptainer || type -P singularity || echo apptainer)" "$@"' "$job"
      exec --no-eval --mount "type=bind,\"source=$folder\",\"destination=$folder\"" --pwd "$workdir"
      ${gpus:+--nv} "$image" bash "${__flow_command[@]}")
    __flow_exports+=("${env[@]/#/APPTAINERENV_}")
  fi
  __flow_unset=("${unset[@]}") __flow_environment=${FLOW_ENVIRONMENT:-$steps/$environment/environment.sh} __flow_bash=$BASH
  unset -v vars env unset inputs outputs pass fail guards table preamble FLOW_ENVIRONMENT
  # shellcheck source=/dev/null
  . "$__flow_environment" || exit
  builtin unset -v "${__flow_unset[@]}"
  builtin export "${__flow_exports[@]}"
  builtin exec "$__flow_bash" "${__flow_command[@]}"
}

# Runs the script in a process group of its own, until it ends, its time is up or the wrapper is signalled. Sets $code.
supervise() {
  local pid alarm='' tenths=$((grace * 10))
  set -m
  become_task >>"$log" 2>&1 </dev/null &
  pid=$!
  set +m
  if [[ -n $seconds ]]; then
    now
    # The alarm clock waits for a line that never comes. Closing its pipe sends it away, with no process to kill.
    exec {alarm}> >(read -rt "$((began + seconds - ${now%.*} > 0 ? began + seconds - ${now%.*} : 1))" || { (($? > 128)) && kill -ALRM $$; })
  fi
  while [[ -z $signal$expired ]]; do
    relayed=''
    wait "$pid"
    code=$?
    [[ -n $relayed ]] || break
  done
  # A scheduler may signal the script a moment before the wrapper.
  ((code <= 128)) || [[ -n $signal$expired ]] || command sleep 0.3
  [[ -z $alarm ]] || exec {alarm}>&-
  [[ -n $signal$expired ]] || return 0
  code=-
  kill -TERM -- "-$pid"
  # An orphan does the rest, so that it is done even if the scheduler's own patience ends first and it kills the wrapper.
  : "$({
    trap '' TERM INT HUP QUIT USR1 USR2 XCPU
    while kill -0 -- "-$pid" && ((tenths--)); do command sleep 0.1; done
    kill -KILL -- "-$pid"
  } &)"
  kill -KILL -- "-$pid"
  wait "$pid"
} 2>/dev/null

# Sets $match to the first line of output that matches a pattern, as "line N: text".
search() {
  local line number=${#preamble[@]} last=()
  match=''
  # A script can cut the header off, by writing to /dev/stderr.
  ((number == 0)) || mapfile -t -s "$((number - 1))" -n 1 last <"$log"
  [[ ${last[0]} == '# ---' ]] || number=0
  if type -P grep >/dev/null; then
    line=$(command tail -n "+$((number + 1))" -- "$log" | LC_ALL=C command grep -anE -m1 -e "$1" | command tr -d '\0')
    [[ -z $line ]] || match="line $((number + ${line%%:*})): ${line#*:}"
  else
    local skipped=$number
    number=0
    while IFS= read -r line || [[ -n $line ]]; do
      ((++number > skipped)) && [[ $line =~ $1 ]] && match="line $number: $line" && break
    done <"$log"
  fi
  [[ -n $match ]]
}

# Sets $outcome and $detail.
assess() {
  local each
  outcome='done' detail=''
  now
  # The scheduler's clock for the same limit starts a little sooner than the wrapper's.
  if [[ -n $expired ]] || { [[ -n $signal && -n $seconds ]] && ((${now%.*} - began >= seconds - 2 && seconds >= 60)); }; then
    outcome=timeout detail="stopped at its limit of $seconds s"
  elif [[ -n $signal ]]; then
    outcome=signal detail="ended by SIG$signal"
  elif ((code != 0)); then
    outcome='exit'
  else
    for each in "${fail[@]}" "${pass[@]}"; do
      # shellcheck disable=SC2319
      [[ '' =~ $each ]] || (($? < 2)) || { outcome=pattern detail="$each is not a POSIX extended pattern" && return; }
    done
    for each in "${fail[@]}"; do search "$each" && outcome=pattern detail=${match:0:500} && return; done
    for each in "${pass[@]}"; do search "$each" || { outcome=pattern detail="no line matches $each" && return; }; done
    for each in "${outputs[@]}"; do [[ -e $each ]] || { outcome=output detail="$each was not made" && return; }; done
  fi
}

# Fails if the try could not be recorded: then nothing may be concluded from it.
run_once() {
  log=$state/$logs$((serial - base + 1))
  ((try == 0)) || log+=.try$((try + 1))
  log+=.log expired='' stamps='' digest=0
  header >>"$log" || return
  # A site's prolog or profile may have written to the log before the header.
  ((${#pass[@]} + ${#fail[@]} == 0)) || mapfile -t preamble <"$log"
  if cd -- "$workdir" 2>>"$log" && make_output_folders 2>>"$log"; then
    ((${#inputs[@]} == 0)) || stamp_inputs
    { printf %s "$stamps" && times; } >>"$record.claim" || return
    supervise
  else
    code=1
  fi
  assess
  { times && printf 'end %s %s %s %s\n' "$now" "$outcome" "$code" "${detail//$'\n'/ }"; } >>"$record.claim"
}

# A retry here costs no wait in the queue, but it has only what is left of the time limit.
retries_in_place() {
  ((try < retries)) && [[ -z $signal && $code != - && ! -e $record.replaced ]] || return
  # SIGKILL may mean out of memory, which takes a larger allocation.
  [[ $code != 137 || $retry_on != *memory* ]] || return
  [[ " $retry_on " == *" $outcome "* || ($outcome == exit && " $retry_on " == *" $code "*) ]] || return
  [[ -z $seconds ]] || (((${now%.*} - began) * 10 <= seconds))
}

# --- One attempt ---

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
for name in TERM INT HUP QUIT USR1 USR2 XCPU; do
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
