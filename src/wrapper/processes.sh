# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Finds and ends the processes of the script whose shell is $run_pid.
#
# They are those of its process group, the orphans that have its mark in their environment, and all
# the descendants of these. The mark finds a process that has a group or a session of its own, as
# timeout(1) and daemons do, after its parent has ended.

DEFAULT_GRACE_SECONDS=5

# Succeeds if the script has left a process. Most leave none, and to read all of /proc would cost
# more than a short task does. Linux gives out pids in order, so the newest are enough to look at.
has_processes() {
  local next=$run_pid last _
  if kill -0 -- "-$run_pid"; then return 0; fi
  read -r _ _ _ _ last </proc/loadavg
  if ((SECONDS - run_script_started > 1 || last < next || last - next > 500)); then
    find_processes
    if ((${#run_members[@]} > 0)); then return 0; fi
    next=$((last + 1))
  fi
  # A daemon may fork and exit during one round, and its child is then among the next round's pids.
  for _ in 1 2 3; do
    for (( ; next <= last; next++)); do
      if [[ -O /proc/$next ]] && read_process "$next" && is_marked_orphan "$next"; then return 0; fi
    done
    read -r _ _ _ _ last </proc/loadavg
    if ((next > last)); then break; fi
  done
  return 1
}

# Sets $run_fields to the fields of proc(5) that follow a process's name: 0 is its state, 1 its
# parent, 2 its group, 3 its session, 11 to 14 its CPU time, and 19 its start. Fails if it has ended.
read_process() {
  run_process=''
  read -rd '' run_process <"/proc/$1/stat"
  # shellcheck disable=SC2206
  run_fields=(${run_process##*) })
  [[ -n $run_process && ${run_fields[0]} != Z ]]
}

# Sets $run_members to the script's processes. Those of the last call count too, since a process
# may have lost its parent meanwhile.
find_processes() {
  local folder folders pid index known=" ${run_members[*]} " children=() is_member=()
  run_members=()
  set +f
  folders=(/proc/[0-9]*)
  set -f
  for folder in "${folders[@]}"; do
    pid=${folder#/proc/}
    if [[ ! -O $folder ]] || ! read_process "$pid"; then continue; fi
    children[run_fields[1]]+=" $pid"
    if [[ ${run_fields[2]} == "$run_pid" || $known == *" $pid "* ]] || is_marked_orphan "$pid"; then
      run_members+=("$pid") is_member[pid]=1
    fi
  done
  for ((index = 0; index < ${#run_members[@]}; index++)); do
    for pid in ${children[run_members[index]]}; do
      if [[ -z ${is_member[pid]} ]]; then run_members+=("$pid") is_member[pid]=1; fi
    done
  done
}

# is_marked_orphan PID, once read_process has read it. An orphan passes to an ancestor of the
# wrapper, so the environment of few processes has to be read.
is_marked_orphan() {
  if [[ -z $run_ancestors ]]; then find_ancestors && read_process "$1" || return; fi
  [[ $run_ancestors == *" ${run_fields[1]} "* ]] && ((run_fields[19] >= run_wrapper_start)) &&
    (($1 != $$)) && has_mark "$1"
}

find_ancestors() {
  local pid=$PPID
  read_process $$ || return
  run_session=${run_fields[3]} run_wrapper_start=${run_fields[19]} run_ancestors=" 1 $pid "
  while ((pid > 1)) && read_process "$pid"; do
    pid=${run_fields[1]}
    run_ancestors+="$pid "
  done
  return 0
}

# An environment reads as empty or cut short while its process starts another program, so two
# readings must agree.
has_mark() {
  local entry name found count earlier=-1 _
  for _ in 1 2 3 4 5; do
    found='' count=0
    while IFS= read -rd '' entry; do
      ((++count))
      case $entry in
        "__flow_execution=$run_wrapper_pid.$run_pid") found=1 ;;
        SLURM_JOB_ID=* | PBS_JOBID=* | LSB_JOBID=*)
          # A job that the script has submitted inherits the mark, and may run on this node.
          name=${entry%%=*}
          if [[ ${entry#*=} != "${!name}" ]]; then return 1; fi
          ;;
      esac
    done <"/proc/$1/environ" || return
    if [[ -n $found ]]; then return 0; fi
    if ((count == 0)) && [[ ${run_fields[0]} == [RD] ]]; then
      command sleep 0.01
    elif ((count == earlier)); then
      break
    fi
    earlier=$count
  done
  return 1
}

# Sets $run_name to a process's name. Fails if it has ended.
read_name() {
  read_process "$1" || return
  run_name=${run_process#*(}
  run_name=${run_name%)*}
}

# catches PID SIGNAL: succeeds if the process has a handler, or sleeps with the signal blocked,
# which is how a program that reads its signals from a descriptor waits.
catches() {
  local status bit=$((1 << ($(kill -l "$2") - 1))) mask=':[[:space:]]*[0-9a-f]*([0-9a-f]{8})'
  read -rd '' status <"/proc/$1/status"
  if [[ $status =~ SigCgt$mask ]] && ((16#${BASH_REMATCH[1]} & bit)); then return 0; fi
  [[ $status =~ State:[[:space:]]*S && $status =~ SigBlk$mask ]] && ((16#${BASH_REMATCH[1]} & bit))
}

# A container's image is mounted by such a process, which must outlive all the others.
is_mounter() {
  [[ -n $row_image ]] && [[ $run_name == squashfuse* || $run_name == fuse* ]]
}

# Ends all of the script's processes: with TERM, and with KILL once the grace is over.
end_processes() {
  # This happens in a background subshell, so that KILL is still sent if the scheduler kills the
  # wrapper first. The command substitution lasts until that subshell ends.
  : "$({
    trap '' "${STOP_SIGNALS[@]}"
    local grace=$DEFAULT_GRACE_SECONDS
    if [[ -n $run_timed_out && -n $row_grace ]]; then grace=$row_grace; fi
    if [[ $run_signal == KILL ]]; then grace=0; fi
    find_processes
    if ((grace > 0)); then send_term && await_end "$grace"; fi
    # A killed srun would leave its step running, while TERM has it kill the step.
    if find_sruns; then kill -TERM "${run_sruns[@]}" && await_end 2; fi
    kill -KILL -- "-$run_pid"
    await_end 5 KILL
  } &)"
}

# await_end SECONDS [SIGNAL]: waits until no process is left, and keeps sending them the signal.
await_end() {
  local end=$((SECONDS + $1)) pause=0.02
  while ((${#run_members[@]} > 0 && SECONDS <= end)); do
    if [[ -n $2 ]]; then kill "-$2" -- "-$run_pid" "${run_members[@]}"; fi
    command sleep "$pause"
    pause=0.2
    find_processes
  done
}

# At the time limit a program may save its work on TERM, so what it needs for that is spared.
send_term() {
  local pid in_group=() others=() spared=''
  if [[ -n $run_timed_out ]] && signal_steps TERM; then spared=" ${run_sruns[*]} "; fi
  for pid in "${run_members[@]}"; do
    if [[ $spared == *" $pid "* ]] || ! read_name "$pid"; then continue; fi
    if is_mounter || is_filter "$pid"; then
      if [[ ${run_fields[2]} == "$run_pid" ]]; then spared+=" $pid "; fi
    elif [[ ${run_fields[2]} == "$run_pid" ]]; then
      in_group+=("$pid")
    else
      others+=("$pid")
    fi
  done
  # A signal to the group also reaches a process that has started since the look.
  if [[ -z $spared ]]; then in_group=("-$run_pid"); fi
  kill -TERM -- "${in_group[@]}" "${others[@]}"
  return 0
}

# The death of the tee in "train | tee log" would break the pipe of a program that is saving its
# work. It ends by itself after that program.
is_filter() {
  [[ -n $run_timed_out && -n $row_grace && -p /proc/$1/fd/0 ]] && ! catches "$1" TERM
}

find_sruns() {
  local pid
  run_sruns=()
  if [[ -z $SLURM_JOB_ID ]]; then return 1; fi
  for pid in "${run_members[@]}"; do
    if read_name "$pid" && [[ $run_name == srun ]]; then run_sruns+=("$pid"); fi
  done
  ((${#run_sruns[@]} > 0))
}

# signal_steps SIGNAL: has Slurm signal the programs that the script runs through srun. srun itself
# passes on only USR1 and USR2, and answers TERM by killing them. Fails if nothing was signalled.
signal_steps() {
  local line steps=() pattern='^StepId=([^ ]+) .*SrunHost:Pid=([^:. ]*)[^: ]*:([0-9]+)'
  find_sruns || return
  while read -r line; do
    if [[ $line =~ $pattern && ${BASH_REMATCH[2]} == "${HOSTNAME%%.*}" ]]; then
      if [[ " ${run_sruns[*]} " == *" ${BASH_REMATCH[3]} "* ]]; then steps+=("${BASH_REMATCH[1]}"); fi
    fi
  done < <(exec timeout 10 scontrol --oneliner show step "$SLURM_JOB_ID")
  ((${#steps[@]} > 0)) && (
    unset -v "${!SCANCEL_@}"
    exec timeout 10 scancel --signal="$1" "${steps[@]}"
  )
}
