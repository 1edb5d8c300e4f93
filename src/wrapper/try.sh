# shellcheck shell=bash disable=SC2034,SC2154,SC2317 # Part of wrapper.sh, whose variables it shares.
# One run of an attempt's script, and how it is judged.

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
  unset -v vars env unset inputs outputs pass fail guards table preamble signals FLOW_ENVIRONMENT
  # shellcheck source=/dev/null
  . "$__flow_environment" || exit
  builtin unset -v "${__flow_unset[@]}"
  builtin export "${__flow_exports[@]}"
  builtin exec "$__flow_bash" "${__flow_command[@]}"
}

# Opens $out for the script. On a file, `>/dev/stderr` would empty the log, so where that is likely or could hide a match,
# the script gets a pipe. Its reader ends when the script does, whatever signals come.
open_log() {
  copier=''
  if ((${#pass[@]} + ${#fail[@]} > 0)) || [[ $setup$run =~ /dev/(std(out|err)|fd/[12]) ]]; then
    exec {out}> >(trap '' "${signals[@]}" && exec cat >>"$log")
    copier=$!
  else
    exec {out}>>"$log"
  fi
}

# Something that the script left running may hold the pipe open for ever.
await_copier() {
  local hundredths=$((grace * 100))
  while [[ -n $copier ]] && kill -0 "$copier" 2>/dev/null && ((hundredths--)); do command sleep 0.01; done
}

# Runs the script in a process group of its own, until it ends, its time is up or the wrapper is signalled. Sets $code.
supervise() {
  local pid out alarm='' tenths=$((grace * 10))
  open_log || { code=1 && return; }
  set -m
  become_task 1>&"$out" 2>&1 </dev/null {out}>&- &
  pid=$!
  set +m
  exec {out}>&-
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
    trap '' "${signals[@]}"
    while kill -0 -- "-$pid" && ((tenths--)); do command sleep 0.1; done
    kill -KILL -- "-$pid"
  } &)"
  kill -KILL -- "-$pid"
  wait "$pid"
} 2>/dev/null

# Sets $match to the first line of output that matches a pattern, as "line N: text".
search() {
  local line number=${#preamble[@]}
  match=''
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
    await_copier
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
