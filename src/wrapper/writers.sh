# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Looks at the processes that a script has left, for any that is still writing its results.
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
    if [[ -n $row_seconds ]]; then check_time_limit; fi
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
  local path=$1 output
  while [[ $path == /* ]]; do
    for output in "${row_outputs[@]}"; do
      if [[ $path -ef $output ]]; then return 0; fi
    done
    path=${path%/*}
  done
  return 1
}
