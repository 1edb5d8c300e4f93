# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Waits for the commands in a script's >(...) to finish. Bash does not wait for them, so a script
# can end while "tee >(gzip >out.gz)" is still writing.
#
# A server or a monitor that the script left running must not be waited for. What tells the two
# apart is that a writer's standard input is a pipe which nothing writes to any more.

# A reader of such a pipe that stays idle this long is a server, as in "echo secret | server &".
MAX_IDLE_SECONDS=60
# One that stays busy is given this long, or as long as the script took if that is more.
MAX_WRITER_SECONDS=3600

# Sets $run_writers_unfinished if a writer was still at work when the wait had to end.
wait_for_writers() {
  local looks=0 idle_seconds=0 waited_seconds=0 last_members='' last_ticks='' limit
  read_clock
  limit=$((${run_now%.*} - run_started))
  if ((limit < MAX_WRITER_SECONDS)); then limit=$MAX_WRITER_SECONDS; fi
  while [[ -z $run_signal ]] && kill -0 -- "-$run_pid"; do
    if [[ -n $run_alarm_rang ]]; then check_time_limit; fi
    if [[ -n $run_timed_out ]]; then return; fi
    list_process_group
    # A process that is running may be a writer which bash has not yet connected to its pipe.
    if has_writer || { ((looks < 20)) && [[ -n $run_group_busy ]]; }; then
      last_members=''
    elif [[ $last_members == "(${run_members[*]})" ]]; then
      return
    else
      # A writer that ends during a look can hide the next in its pipeline, so two looks must agree.
      last_members="(${run_members[*]})"
      if ((looks++ < 1000)); then continue; else return; fi
    fi
    if ((looks++ < 20)); then
      command sleep 0.05
      continue
    fi
    if [[ $run_group_ticks != "$last_ticks" || -n $run_group_busy ]]; then idle_seconds=0; fi
    last_ticks=$run_group_ticks
    if ((++idle_seconds > MAX_IDLE_SECONDS)); then
      echo "flow: the script left an idle process, which is not waited for" >>"$run_log"
      return
    fi
    if ((++waited_seconds > limit)); then
      run_writers_unfinished="a command that reads a pipe still ran $limit s after the script ended"
      return
    fi
    command sleep 1
  done
}

# Sets $run_members to the live processes of the script's group, $run_group_ticks to the CPU time
# that they have used, and $run_group_busy if one is running or is waiting for a disk.
list_process_group() {
  local files file stat fields
  run_members=() run_group_ticks=0 run_group_busy=''
  set +f
  files=(/proc/[0-9]*/stat)
  set -f
  for file in "${files[@]}"; do
    if ! read -r stat <"$file" || [[ $stat != *" $run_pid "* ]]; then continue; fi
    # The fields after the command's name are listed in proc(5). The first is the state.
    # shellcheck disable=SC2206
    fields=(${stat##*) })
    if [[ ${fields[2]} != "$run_pid" || ${fields[0]} == Z ]]; then continue; fi
    run_members+=("${stat%% *}")
    ((run_group_ticks += fields[11] + fields[12] + fields[13] + fields[14]))
    if [[ ${fields[0]} == [RD] ]]; then run_group_busy=1; fi
  done
}

has_writer() {
  local member
  for member in "${run_members[@]}"; do
    if [[ -p /proc/$member/fd/0 ]] && ! pipe_is_fed "/proc/$member/fd/0"; then return 0; fi
  done
  return 1
}

# Succeeds if a process of the group has this pipe open for writing.
pipe_is_fed() {
  local member files file info
  for member in "${run_members[@]}"; do
    set +f
    files=(/proc/"$member"/fd/*)
    set -f
    for file in "${files[@]}"; do
      if [[ ! $file -ef $1 ]]; then continue; fi
      read -rd '' info <"${file/fd/fdinfo}"
      # The last octal digit of the flags is 0 for a reader.
      if [[ $info =~ flags:[[:space:]]*[0-7]*[12]$'\n' ]]; then return 0; fi
    done
  done
  return 1
}
