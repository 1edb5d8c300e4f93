# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Runs an attempt's script, again if a retry can use the same allocation, and judges each execution.

# Sets $run_outcome: "done", "signal" or a reason for failing.
run_with_retries() {
  run_started=${run_now%.*} run_retries=0 run_deadline=$SLURM_JOB_END_TIME
  if [[ -n $row_seconds ]]; then run_deadline=$((run_started + row_seconds)); fi
  while run_once; do
    if [[ $run_outcome == 'done' ]] || ! can_retry_here; then return; fi
    ((++run_retries))
    read_clock
    printf 'start %s %s\n' "$run_now" "$HOSTNAME" >>"$run_record.claim" || break
  done
  # Nothing may be concluded from an execution that could not be recorded.
  run_outcome=signal
}

# Fails if the execution could not be recorded.
run_once() {
  local status=0 has_run=''
  run_log=$STATE_FOLDER/$row_logs$((run_slot - row_first_slot + 1))
  if ((run_retries > 0)); then run_log+=.try$((run_retries + 1)); fi
  run_log+=.log
  run_digest='' run_obstacle='' run_scratch=''
  begin_execution
  # Each opening of the log costs an NFS server two requests.
  prepare_and_run >>"$run_log" || status=1
  if [[ -n $run_scratch ]]; then remove_scratch 2>>"$run_log"; fi
  if ((status != 0)); then return 1; fi
  exit_if_claim_is_lost
  classify_exit
  record_end >>"$run_record.claim" || status=1
  if [[ -n $has_run && -n $row_fresh && $status$run_outcome != 0done ]]; then
    withdraw_outputs 2>>"$run_log"
  fi
  return "$status"
}

# Standard output is the log. Sets the caller's $has_run, and fails if the start was not recorded.
prepare_and_run() {
  print_log_header || return
  if has_patterns; then mark_log_start || return; fi
  if ! prepare_files 2>&1; then return 0; fi
  if ! record_start >>"$run_record.claim"; then
    [[ -n $run_obstacle ]]
    return
  fi
  has_run=1
  open_log_pipe
  supervise
  return 0
}

# Does what must come before each execution of the script.
prepare_files() {
  run_named_vars=() run_named_lists=''
  # Another host may have made or deleted a file here that the script uses and does not list.
  reopen .
  if ((${#row_doubtful[@]} > 0)); then check_doubtful_files || return; fi
  if ((${#row_inputs[@]} + ${#row_input_patterns[@]} + ${#row_parent_folders[@]} > 0)); then
    check_inputs || return
  fi
  if ((${#row_outputs[@]} > 0)); then
    clear_outputs || cannot_start output 'its old outputs could not be set aside' || return
    make_output_folders || return
  fi
  if [[ -n $row_named_files ]]; then resolve_named_files || return; fi
  if [[ -n $row_scratch ]]; then make_scratch; fi
}

# cannot_start OUTCOME DETAIL: fails, and gives the execution this outcome.
cannot_start() {
  run_obstacle=$1 run_obstacle_detail=$2
  return 1
}

has_stamps() {
  ((${#row_inputs[@]} + ${#row_input_patterns[@]} + ${#row_outputs[@]} + ${#row_named[@]} +
    ${#row_stamped[@]} > 0))
}

# Prints the claim's lines that come before the script.
record_start() {
  if has_stamps; then stamp_before_script || return; fi
  if ((${#row_keep[@]} > 0)); then
    clear_stale_checkpoints >>"$run_log" 2>&1 ||
      cannot_start output 'its old "keep" paths could not be set aside' || return
  fi
  # The time of this file, by the file server's clock, tells a glob what this execution has made.
  if [[ -n $row_marks_start ]]; then echo >"$run_record.started" || return; fi
  if [[ -n $row_fresh ]]; then echo "outputs $run_outputs_state" || return; fi
  times
}

record_end() {
  times
  if [[ $run_outcome == 'done' && -n $row_last$row_complete${row_temp_hashed[0]} ]]; then
    note_result
  fi
  if [[ $run_outcome == 'done' ]] && has_stamps; then stamp_after_success; fi
  printf 'end %s %s %s %s\n' "$run_now" "$run_outcome" "$run_exit_code" "${run_detail//$'\n'/ }"
}

# Sets $run_outcome and $run_detail.
classify_exit() {
  local output
  judge_script
  if [[ $run_outcome != 'done' ]]; then return; fi
  for output in "${row_outputs[@]}"; do
    if ! exists "$output"; then
      run_outcome=output run_detail="$output was not made"
      if [[ -L $output ]]; then
        run_detail="$output is a link to $(command readlink -- "$output"), which does not exist"
      fi
      return
    fi
  done
}

# A retry in the same allocation does not wait in the queue, but it has only the time that is left.
can_retry_here() {
  if ! is_retried; then return 1; fi
  if [[ -n $run_signal || $run_exit_code == - ]] || work_folder_moved; then return 1; fi
  # A retry for memory takes a larger allocation, and one after the warning has no time left.
  if [[ $row_retry_on == *memory* ]] && may_have_run_out_of_memory; then return 1; fi
  if [[ -n $run_warned ]]; then return 1; fi
  # A retry must have nine tenths of the time limit left.
  if [[ -n $row_seconds ]] && (((${run_now%.*} - run_started) * 10 > row_seconds)); then
    return 1
  fi
  # A later submit has given the numbers of this attempt's retries to its replacement.
  if is_final is_replaced; then return 1; fi
  [[ -z $run_signal ]]
}

is_replaced() {
  reopen "${run_record%/*}"
  [[ -e $run_record.replaced ]]
}
