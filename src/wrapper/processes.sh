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
  # A daemon may fork and exit during one round, and its child is then among the next round's pids.
  for _ in 1 2 3; do
    read -r _ _ _ _ last </proc/loadavg
    # After a longer time, the pids may have started again from 1.
    if ((SECONDS - run_script_started > 1 || last < run_pid)); then next=0; fi
    if ((next == 0 || last - next > 20)); then
      has_marked_orphan "$next"
      return
    fi
    if ((next > last)); then break; fi
    for (( ; next <= last; next++)); do
      if [[ -O /proc/$next ]] && read_process "$next" && is_marked_orphan "$next"; then return 0; fi
    done
  done
  return 1
}

# has_marked_orphan LOWEST_PID. A busy node has hundreds of processes, so this reads only the children
# of the wrapper's ancestors, where Linux lists them. It reads the lists again until nothing is new,
# since one may skip a child while another ends, and a daemon may fork and exit.
has_marked_orphan() {
  local round ancestor list children pid name seen=() has_news
  if [[ -z $run_ancestors ]]; then find_ancestors; fi
  for round in 1 2 3 4; do
    has_news=''
    for ancestor in $run_ancestors; do
      # Linux gives an orphan to the first thread of its new parent.
      list=/proc/$ancestor/task/$ancestor/children
      if [[ ! -r $list ]]; then
        find_processes
        ((${#run_members[@]} > 0))
        return
      fi
      children=()
      read -ra children <"$list"
      for pid in "${children[@]}"; do
        if ((pid < $1 || seen[pid]++)); then continue; fi
        if [[ ! -O /proc/$pid && -e /proc/$pid ]]; then continue; fi
        # Each job on the node has a slurmstepd, which has no parent. Its name is quicker to read.
        if read -r name <"/proc/$pid/comm" && [[ $name == slurmstepd ]]; then continue; fi
        if read_process "$pid" && is_marked_orphan "$pid"; then return 0; fi
        has_news=1
      done
    done
    if [[ -z $has_news ]] && ((round > 1)); then break; fi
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
  if [[ $run_process == *' (slurmstepd) '* ]]; then return 1; fi
  if [[ -z $run_ancestors ]]; then find_ancestors && read_process "$1" || return; fi
  [[ $run_ancestors == *" ${run_fields[1]} "* ]] && ((run_fields[19] >= run_wrapper_start)) &&
    (($1 != $$)) && has_mark "$1"
}

find_ancestors() {
  local pid=$PPID
  read_process $$ || return
  run_session=${run_fields[3]} run_wrapper_start=${run_fields[19]} run_ancestors=' 1 '
  while ((pid > 1)); do
    run_ancestors+="$pid "
    read_process "$pid" || break
    pid=${run_fields[1]}
  done
  return 0
}

# An environment reads as empty or cut short while its process starts another program, so two
# readings must agree.
has_mark() {
  local entry name found count earlier=-1 empty _
  for _ in 1 2 3 4 5; do
    found='' count=0 empty=0
    while IFS= read -rd '' entry; do
      ((++count))
      case $entry in
        # A process that sets its title, as slurmstepd does, pads the rest with thousands of these.
        '') if ((++empty > 8)); then return 1; fi ;;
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
  local line steps=() job=$SLURM_JOB_ID
  find_sruns || return
  # One element has the array's own id, and so is shown its siblings' steps too.
  if [[ -n $SLURM_ARRAY_JOB_ID ]]; then job+="|${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; fi
  local pattern="^StepId=(($job)\.[0-9]+) .*SrunHost:Pid=[^ ]*:([0-9]+)"
  while read -r line; do
    if [[ $line =~ $pattern && " ${run_sruns[*]} " == *" ${BASH_REMATCH[3]} "* ]]; then
      steps+=("${BASH_REMATCH[1]}")
    fi
  done < <(exec timeout 10 scontrol --oneliner show step "$SLURM_JOB_ID")
  ((${#steps[@]} > 0)) && (
    unset -v "${!SCANCEL_@}"
    exec timeout 10 scancel --signal="$1" "${steps[@]}"
  )
}

# The rest looks at the processes that a script has left, for any that is still writing its results.
#
# Bash does not wait for the commands in a >(...), so a script can end while "tee >(gzip >out.gz)"
# is still at work. Such a writer is waited for, and a server or a monitor is not. What tells the two
# apart is that a writer's standard input is a pipe which nothing writes to any more.

# A reader of such a pipe that stays idle this long is a server, as in "echo secret | server &".
MAX_IDLE_SECONDS=60
# One that stays busy is given this long, or as long as the script took if that is more.
MAX_WRITER_SECONDS=3600

# Sets $run_writers_unfinished if a writer was still at work when the wait had to end, and
# $run_open_output if another process still has an output open.
wait_for_writers() {
  local looks=0 idle_seconds=0 waited_seconds=0 last_members='-' last_ticks='' limit busy ticks
  if [[ -n $row_seconds && -z $run_alarm$run_signal$run_timed_out ]]; then set_alarm; fi
  limit=$((SECONDS - run_script_started))
  if ((limit < MAX_WRITER_SECONDS)); then limit=$MAX_WRITER_SECONDS; fi
  while [[ -z $run_signal$run_timed_out ]]; do
    find_processes
    measure_processes
    # For a second, a process that runs may be a writer which bash has not yet connected to its
    # pipe, and one with an open output may be a server which the script has just told to stop.
    if has_writer || { ((looks < 20)) && { [[ -n $busy ]] || find_open_output; }; }; then
      last_members='-'
    elif [[ $last_members == "${run_members[*]}" ]]; then
      break
    else
      # A writer that ends during a look can hide the next in its pipeline, so two looks must agree.
      last_members=${run_members[*]}
      if ((looks++ < 1000)); then continue; else break; fi
    fi
    if ((looks++ < 20)); then
      command sleep 0.05
      continue
    fi
    if [[ $ticks != "$last_ticks" || -n $busy ]]; then idle_seconds=0; fi
    last_ticks=$ticks
    if ((++idle_seconds > MAX_IDLE_SECONDS)); then
      echo "flow: the script left an idle process, which is not waited for"
      break
    fi
    if ((++waited_seconds > limit)); then
      run_writers_unfinished="a command that reads a pipe still ran $limit s after the script ended"
      return
    fi
    command sleep 1
    if [[ -n $run_alarm_rang ]]; then check_time_limit; fi
  done
  find_open_output
}

# Sets the caller's $ticks to the processes' CPU time, and $busy if one runs or waits for a disk.
measure_processes() {
  local pid
  ticks=0 busy=''
  for pid in "${run_members[@]}"; do
    if ! read_process "$pid"; then continue; fi
    ((ticks += run_fields[11] + run_fields[12] + run_fields[13] + run_fields[14]))
    if [[ ${run_fields[0]} == [RD] ]]; then busy=1; fi
  done
}

# A process with a session of its own is a daemon, whatever its input is.
has_writer() {
  local pid
  for pid in "${run_members[@]}"; do
    if [[ -p /proc/$pid/fd/0 ]] && read_process "$pid" && [[ ${run_fields[3]} == "$run_session" ]]; then
      if ! pipe_is_fed "/proc/$pid/fd/0"; then return 0; fi
    fi
  done
  return 1
}

pipe_is_fed() {
  local file files
  list_descriptors
  for file in "${files[@]}"; do
    if [[ $file -ef $1 ]] && is_open_for_writing "$file"; then return 0; fi
  done
  return 1
}

# Sets the caller's $files to the descriptors of all the script's processes.
list_descriptors() {
  local pid
  files=()
  set +f
  for pid in "${run_members[@]}"; do files+=(/proc/"$pid"/fd/*); done
  set -f
}

is_open_for_writing() {
  local info
  read -rd '' info <"${1/fd/fdinfo}"
  # The last octal digit of the flags is 0 for a reader.
  [[ $info =~ flags:[[:space:]]*[0-7]*[12]$'\n' ]]
}

# Sets $run_open_output to words on a process that can still write to an output. Fails if none can.
find_open_output() {
  local file files path pid
  run_open_output=''
  if ((${#row_outputs[@]} == 0)); then return 1; fi
  list_descriptors
  for file in "${files[@]}"; do
    if [[ ! -f $file ]] || ! is_open_for_writing "$file"; then continue; fi
    path=$(command readlink -- "$file")
    pid=${file#/proc/}
    # A deleted file, whose name no longer leads to it, is no part of any result.
    if [[ $path -ef $file ]] && lies_in_output "$path" && read_name "${pid%%/*}"; then
      run_open_output="${path#"$WORK_FOLDER"/} was still being written by $run_name when the script"
      run_open_output+=' ended; have the script "wait" for it'
      return 0
    fi
  done
  return 1
}

lies_in_output() {
  local path=$1 output ignored
  # NFS gives such a name to a file that was deleted while it was open.
  if [[ ${path##*/} == .nfs* ]]; then return 1; fi
  while [[ $path == /* ]]; do
    for ignored in "${row_ignored[@]}"; do
      # shellcheck disable=SC2053 # An ignored path may be a pattern.
      if [[ $path -ef $ignored || ${path#"$WORK_FOLDER"/} == ${ignored#./} ]]; then return 1; fi
    done
    for output in "${row_outputs[@]}"; do
      if [[ $path -ef $output ]]; then return 0; fi
    done
    path=${path%/*}
  done
  return 1
}
