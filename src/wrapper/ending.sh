# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Judges one execution by how its script ended, and by whether the kernel killed a process of it.

# Comes before each execution. $run_exit_code stays 1 if the script is never started.
begin_execution() {
  run_exit_code=1 run_timed_out='' run_writers_unfinished='' run_open_output=''
  run_warned='' run_warning_due=$row_warn_signal run_log_complete='' run_members=()
  count_memory_kills
  run_kills_before=$run_kills
}

# Sets $run_outcome, to "done", "signal" or a reason for failing, and $run_detail.
judge_script() {
  run_outcome='done' run_detail=''
  read_clock
  if [[ -n $run_stopped_for ]]; then
    run_outcome=$run_stopped_for run_detail=$run_stop_detail
  elif [[ -n $run_obstacle && -z $run_signal ]]; then
    run_outcome=$run_obstacle run_detail=$run_obstacle_detail
  elif [[ -n $run_signal && -z $run_timed_out ]] && ! signalled_at_limit; then
    run_outcome=signal run_detail="ended by SIG$run_signal"
  elif was_killed_for_memory; then
    # This comes before the time limit, since a program may wait for ever for a killed child.
    run_outcome=memory
  elif [[ -n $run_timed_out$run_signal ]]; then
    run_outcome=timeout run_detail="stopped at its limit of $((run_deadline - run_started)) s"
  elif [[ -n $run_writers_unfinished ]]; then
    run_outcome=timeout run_detail=$run_writers_unfinished
  elif [[ -n $run_warned ]] && ended_by_warning; then
    run_outcome=timeout run_detail="ended after SIG$row_warn_signal, the warning of its time limit"
  elif [[ -n $row_restartable && $run_exit_code == "$TRY_AGAIN_CODE" ]]; then
    run_outcome=signal run_detail='it asked to be started again'
  elif ((run_exit_code != 0)); then
    run_outcome='exit'
  elif [[ -n $run_open_output ]]; then
    run_outcome=output run_detail=$run_open_output
  elif has_patterns && ! check_patterns; then
    local text
    mask "$run_detail"
    run_outcome=pattern run_detail=$text
  fi
  if has_patterns; then exec {run_log_file}<&-; fi
}

# The scheduler's clock for the same limit starts a little sooner than the wrapper's. Long after the
# limit, an alarm that has yet to ring shows that the job was suspended.
signalled_at_limit() {
  local late=$((${run_now%.*} - run_suspended - run_deadline))
  ((row_seconds >= 60 && late >= -2 && late <= 60))
}

ended_by_warning() {
  if ((run_exit_code == 0)); then
    [[ -z $row_warn_exit_zero_is_done ]]
    return
  fi
  # A program may ask to be started again with a code of its own, which the job's `retry` names.
  local retried=" $row_retry_on "
  [[ $retried == *' timeout '* ]] || [[ $retried != *" $run_exit_code "* && $retried != *' exit '* ]]
}

# Sets $run_kill_counter to the file in which the kernel counts this job's kills for memory, or to
# "none". A node without job cgroups has only the daemon's, which counts other jobs' kills too.
find_kill_counter() {
  local controllers path file job=${SLURM_JOB_ID:-${PBS_JOBID:-${LSB_JOBID:-$JOB_ID}}}
  local named_after_job="[/_.]${job%%[.[]*}([^0-9]|\$)"
  run_kill_counter=none
  while IFS=: read -r _ controllers path; do
    # From Slurm 26.05, the name of a job's cgroup does not hold its id.
    if [[ $path == *slurm*/step_* ]]; then
      # The job's count includes its steps only in version 2.
      if [[ -z $controllers ]]; then path=${path%%/step_*}; fi
    elif [[ -z $__flow_local ]] && ! [[ -n $job && $path =~ $named_after_job ]]; then
      continue
    fi
    case ,$controllers, in
      ,,) file=/sys/fs/cgroup$path/memory.events ;;
      *,memory,*) file=/sys/fs/cgroup/$controllers$path/memory.oom_control ;;
      *) continue ;;
    esac
    if [[ -r $file ]]; then run_kill_counter=$file; fi
  done </proc/self/cgroup
} 2>/dev/null

# Sets $run_kills.
count_memory_kills() {
  local text
  run_kills=0
  if [[ -z $run_kill_counter ]]; then find_kill_counter; fi
  if [[ $run_kill_counter == none ]]; then return; fi
  read -rd '' text <"$run_kill_counter"
  if [[ $text == *'oom_kill '* ]]; then
    text=${text#*oom_kill }
    run_kills=${text%%$'\n'*}
  fi
} 2>/dev/null

# Succeeds, and sets $run_detail, if a process that was killed meanwhile may have been this task's.
#
# Tasks that run side by side share one count. One whose script ended by SIGKILL takes a kill as its
# own, by making a file with that kill's number. Any other kill fails every task that was running.
was_killed_for_memory() {
  local kill taken
  count_memory_kills
  if ((run_kills <= run_kills_before)); then return 1; fi
  run_detail='the kernel killed one of its processes for lack of memory'
  if [[ -z $__flow_local ]] && ((run_parallel <= 1)); then return 0; fi
  taken=$STATE_FOLDER/memory-kills/$HOSTNAME.$PPID.${SLURM_JOB_ID:-${PBS_JOBID:-$LSB_JOBID}}
  if [[ $run_exit_code == 137 ]]; then
    command mkdir -p "${taken%/*}"
    for ((kill = run_kills_before + 1; kill <= run_kills; kill++)); do
      if (set -C && : >"$taken.$kill"); then break; fi
    done
    return 0
  fi
  # The task that lost a process a moment ago may be about to say so.
  if [[ ! -e $taken.$run_kills ]]; then command sleep 1; fi
  for ((kill = run_kills_before + 1; kill <= run_kills; kill++)); do
    if [[ ! -e $taken.$kill ]]; then
      run_detail='the kernel killed a process for lack of memory, in this task or in one beside it'
      return 0
    fi
  done
  run_detail=''
  return 1
} 2>/dev/null

# Without a count there are only signs. The kernel ends a process with SIGKILL, and srun reports a
# kill on another node in the log.
may_have_run_out_of_memory() {
  if [[ $run_outcome == memory || $run_exit_code == 137 ]]; then return 0; fi
  if [[ -z $SLURM_JOB_ID ]]; then return 1; fi
  local pattern='(srun|slurmstepd[^:]*|\]):? error: [^'$'\n'']*(Out Of Memory|oom.kill)'
  [[ $(command tail -c 65536 -- "$run_log" | command tr -d '\0') =~ $pattern ]]
}
