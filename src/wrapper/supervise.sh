# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Runs the script in a process group of its own, and stops it at its time limit or on a signal.

# Sets $run_now to the time, with a fraction of a second if this bash has one.
read_clock() {
  if [[ -n $EPOCHREALTIME ]]; then
    run_now=${EPOCHREALTIME/,/.}
  else
    printf -v run_now '%(%s)T' -1
  fi
}

set_traps() {
  local name
  run_wrapper_pid=$BASHPID
  for name in "${STOP_SIGNALS[@]}"; do
    # shellcheck disable=SC2064
    trap "run_signal=\${run_signal:-$name}" "$name"
  done
  trap 'run_alarm_rang=1 run_wait_again=1' URG
  if [[ -n $SGE_JOB_SPOOL_DIR ]]; then set_grid_engine_traps; fi
}

set_grid_engine_traps() {
  # Grid Engine warns of a suspension with USR1, and then may stop only the wrapper's own group.
  trap 'pass_on_signal STOP' USR1
  trap 'pass_on_signal CONT' CONT
  # It warns of a kill with USR2, and its accounting shows no trace of a qdel that was heeded.
  trap 'if [[ $run_signal == USR2 ]]; then
    printf "\nflow: Grid Engine ended this job at %(%FT%T%z)T\n" -1
  fi' EXIT
}

pass_on_signal() {
  run_wait_again=1
  if [[ -n $run_pid ]]; then kill "-$1" -- "-$run_pid"; fi
}

# Sets $run_exit_code, which is "-" if the wrapper stopped the script. Standard output is the log.
# When this returns, all of the script's processes have ended.
supervise() {
  run_alarm='' run_alarm_rang='' run_script_started=$SECONDS
  set -m
  exec_task 1>&"$run_log_pipe" 2>&1 </dev/null {run_log_pipe}>&- {run_log_source}<&- &
  run_pid=$!
  set +m
  exec {run_log_pipe}>&-
  if [[ -z $run_log_is_copied ]]; then read_first_output; fi
  # An alarm costs a process, and a short script has ended by now.
  if [[ -n $row_seconds ]] && kill -0 "$run_pid"; then
    if was_suspended $((SECONDS - run_script_started)); then
      ((run_suspended += SECONDS - run_script_started))
    fi
    set_alarm
  fi
  wait_for_script
  if [[ -n $run_signal$run_timed_out ]] || has_processes; then
    wait_for_writers
    if [[ -n $run_signal$run_timed_out$run_writers_unfinished ]]; then run_exit_code=-; fi
    cancel_alarm
    end_processes
    # Otherwise bash would report the script's death later, in the log.
    if ! kill -0 "$run_pid"; then wait "$run_pid"; fi
  fi
  cancel_alarm
  if [[ -n $run_log_is_copied ]]; then close_log_pipe; fi
  run_pid=''
} 2>/dev/null

wait_for_script() {
  while [[ -z $run_signal$run_timed_out ]]; do
    run_wait_again=''
    if [[ -n $run_alarm_rang ]]; then
      check_time_limit
      continue
    fi
    # Any signal that has a trap ends this wait.
    wait "$run_pid"
    run_exit_code=$?
    if [[ -n $run_wait_again ]] && ((run_exit_code > 128)); then continue; fi
    # A scheduler may signal the script a moment before it signals the wrapper.
    if ((run_exit_code > 128)) && [[ -z $run_signal ]]; then command sleep 0.3; fi
    return
  done
}

# Sets $run_due to the time of the warning, or after that of the end.
find_due_time() {
  run_due=$((run_deadline + run_suspended))
  if [[ -n $run_warning_due ]]; then ((run_due -= row_warn_before)); fi
}

# Has URG sent to the wrapper at that time, or later by as long as the job is suspended. The process
# that sends it waits for a line that never comes, so closing its pipe cancels the alarm.
set_alarm() {
  cancel_alarm
  find_due_time
  read_clock
  exec {run_alarm}> >(
    trap '' USR1
    local left=$((run_due - ${run_now%.*})) last=$SECONDS
    while read -rt 1 || (($? > 128)); do
      if was_suspended $((SECONDS - last)); then ((left--)); else ((left -= SECONDS - last)); fi
      last=$SECONDS
      if ((left <= 0)); then kill -URG "$run_wrapper_pid" || exit; fi
    done
  )
}

cancel_alarm() {
  if [[ -n $run_alarm ]]; then exec {run_alarm}>&-; fi
  run_alarm=''
}

# was_suspended SECONDS: whether so long a delay is left out of the task's time. Only Grid Engine
# counts a suspension against its own limit.
was_suspended() {
  (($1 > 3)) && [[ -z $SGE_JOB_SPOOL_DIR ]]
}

# Runs when the alarm has rung. Sets $run_timed_out, or sends the warning if that is due.
check_time_limit() {
  cancel_alarm
  run_alarm_rang=''
  read_clock
  if was_suspended $((${run_now%.*} - run_due)); then ((run_suspended += ${run_now%.*} - run_due)); fi
  add_granted_time
  find_due_time
  if ((${run_now%.*} >= run_deadline + run_suspended)); then
    run_timed_out=1
    return
  fi
  if ((${run_now%.*} >= run_due)); then
    run_warning_due=''
    send_warning
  fi
  set_alarm
}

# Moves $run_deadline by any time that a Slurm administrator has added to the job's limit. Slurm is
# asked only when a task is about to be warned or stopped, so most tasks cost it nothing.
add_granted_time() {
  if ! time_can_be_granted; then return; fi
  local job=$SLURM_JOB_ID limit seconds added
  # One element has the array's own id, which would name its siblings too.
  if [[ -n $SLURM_ARRAY_JOB_ID ]]; then job=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID; fi
  limit=$(
    unset -v "${!SQUEUE_@}"
    exec timeout 10 squeue --noheader --jobs="$job" --format=%l
  )
  if [[ $limit == UNLIMITED ]]; then
    limit=3650-00:00:00
  elif [[ $limit != *:*:* ]]; then
    limit=00:$limit
  fi
  if [[ ! $limit =~ ^(([0-9]+)-)?([0-9]+):([0-9]+):([0-9]+)$ ]]; then return; fi
  seconds=$((10#0${BASH_REMATCH[2]} * 86400 + 10#${BASH_REMATCH[3]} * 3600))
  ((seconds += 10#${BASH_REMATCH[4]} * 60 + 10#${BASH_REMATCH[5]}))
  # Slurm was asked for whole minutes.
  added=$((seconds - (row_allocation_seconds + 59) / 60 * 60))
  if ((added > 0)); then run_deadline=$((run_started + row_seconds + added)); fi
}
