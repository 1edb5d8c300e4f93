# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Decides whether a failure is retried, and starts the early follow-up job, so that a retry need not
# wait for the rest of the array. engine/follow-up.ts writes the command that starts it.

# Whether the job's `retry` gives $run_outcome another try. `isRetried` in status/retry.ts is the
# same rule, and one table of cases tests both.
is_retried() {
  if ((run_retries >= row_retries)); then return 1; fi
  if [[ " $row_retry_on " == *" $run_outcome "* ]]; then return 0; fi
  [[ $run_outcome == exit && " $row_retry_on " == *" $run_exit_code "* ]]
}

needs_new_allocation() {
  if is_retried; then return 0; fi
  if ((run_retries >= row_retries)); then return 1; fi
  # After a kill only the scheduler's accounting knows the cause, which may be one that is retried.
  if [[ $run_outcome == signal ]]; then return 0; fi
  [[ $row_retry_on == *memory* ]] && may_have_run_out_of_memory
}

# Only the wrapper that removes the file runs its command, so many failures cost one call.
start_early_follow_up() {
  local path=$STATE_FOLDER/early-follow-up line=''
  if [[ -e $STEP_FOLDER/cancelled ]] || ! needs_new_allocation; then return; fi
  : >>"$STATE_FOLDER/retry-due"
  # Another user's file names a job that this user may not change.
  exists "$path" && [[ -O $path ]] && IFS= read -rd '' line <"$path"
  if [[ -z $line ]]; then return; fi
  (
    # At the time limit, Grid Engine signals every process of the job some time before its kill.
    trap '' USR1 USR2 XCPU
    command rm -- "$path" || exit
    # The scheduler's commands may be on the submitter's PATH alone.
    load_environment
    eval "exec timeout 20 $line"
  )
} >/dev/null 2>&1
