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
  trap 'run_ticked=1 run_wait_again=1' URG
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
  run_ticker='' run_ticked='' run_script_started=$SECONDS run_last_tick=$SECONDS
  set -m
  exec_task 1>&"$run_log_pipe" 2>&1 </dev/null {run_log_pipe}>&- {run_log_source}<&- &
  run_pid=$!
  set +m
  exec {run_log_pipe}>&-
  if [[ -z $run_log_is_copied ]]; then read_first_output; fi
  # The ticker costs a process, and a short script has ended by now.
  if [[ -n $row_seconds ]] && kill -0 "$run_pid"; then start_ticker; fi
  wait_for_script
  if [[ -n $run_ticker ]]; then exec {run_ticker}>&-; fi
  if [[ -n $run_signal$run_timed_out ]] || has_processes; then
    wait_for_writers
    if [[ -n $run_signal$run_timed_out$run_writers_unfinished ]]; then run_exit_code=-; fi
    end_processes
  fi
  if [[ -n $run_log_is_copied ]]; then close_log_pipe; fi
  run_pid=''
} 2>/dev/null

wait_for_script() {
  while [[ -z $run_signal$run_timed_out ]]; do
    run_wait_again=''
    if [[ -n $run_ticked ]]; then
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

# Has URG sent to the wrapper every second. The process that sends it waits for a line that never
# comes, so closing its pipe ends it.
start_ticker() {
  exec {run_ticker}> >(
    trap '' USR1
    while read -rt 1 || (($? > 128)); do kill -URG "$run_wrapper_pid" || exit; done
  )
}

# Sets $run_timed_out, or sends the warning if that is due.
check_time_limit() {
  local gap=$((SECONDS - run_last_tick))
  run_ticked=''
  # A gap means that the job was suspended, which only Grid Engine counts against its limit.
  if ((gap > 3)) && [[ -z $SGE_JOB_SPOOL_DIR ]]; then ((run_suspended += gap - 1)); fi
  if is_due; then add_granted_time; fi
  if is_due; then
    if ((${run_now%.*} - run_suspended >= run_deadline)); then
      run_timed_out=1
    else
      run_warning_due=''
      send_warning
    fi
  fi
  run_last_tick=$SECONDS
}

# Succeeds if it is time for the warning, or after that for the end.
is_due() {
  read_clock
  ((${run_now%.*} - run_suspended >= run_deadline - (${#run_warning_due} > 0 ? row_warn_before : 0)))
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
