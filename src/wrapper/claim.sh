# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Claims an attempt, so that it runs at most once, and records its result.
#
# A submit that replaces an attempt competes for the same claim file, and writes "withdrawn" in it.
# While the file "replacing" holds a deadline that has not passed, that submit may still be refused,
# and then it takes back its claims and its ".replaced" marks.

# Waits while a submit is deciding. Fails if there was nothing to wait for.
wait_for_submit() {
  local path=$STATE_FOLDER/replacing deadline empty_reads=0 status=1
  while [[ -z $run_signal ]] && exists "$path"; do
    deadline=''
    read -r deadline <"$path"
    read_clock
    if [[ $deadline =~ ^[0-9]+ ]]; then
      if ((${run_now%.*} > 10#${BASH_REMATCH[0]})); then break; fi
      status=0 empty_reads=0
    elif ((++empty_reads > 10)); then
      # The file is empty for a moment while it is written, or for good if the submit was killed.
      break
    fi
    command sleep 0.2
  done 2>/dev/null
  return "$status"
}

# is_final TEST...: succeeds if the test holds and no submit can undo that any more.
is_final() {
  while "$@"; do
    if ! wait_for_submit; then
      # A submit may have undone it and ended since the first look.
      "$@"
      return
    fi
  done
  return 1
}

# Sets $run_first_line to the first line of a record's claim. Fails if there is no claim.
read_claim() {
  run_first_line=''
  exists "$1.claim" && { read -r run_first_line || true; } <"$1.claim"
} 2>/dev/null

# An empty claim counts, since a submit creates the file before it writes the word.
may_be_withdrawn() {
  read_claim "$1" && [[ $run_first_line != start* ]]
}

# Checks the dependencies and takes the claim. Fails if this wrapper must not run the attempt.
claim_attempt() {
  if [[ -n $row_needs || -e $run_record.claim ]] || ! { dependencies_met && create_claim; }; then
    compete_for_claim || return
  fi
  reopen "$STEP_FOLDER"
  if [[ -e $STEP_FOLDER/cancelled ]]; then
    echo withdrawn >"$run_record.claim"
    return 1
  fi
}

compete_for_claim() {
  local failures=0
  while :; do
    if [[ -e $run_record.claim ]]; then
      if is_final may_be_withdrawn "$run_record"; then return 1; fi
      if read_claim "$run_record"; then
        can_restart && write_claim
        return
      fi
    fi
    if dependencies_met; then
      if create_claim; then return 0; fi
      # The claim that was in the way may have been taken back already. Otherwise the disk failed.
      if [[ ! -e $run_record.claim ]] && ((++failures == 3)); then return 1; fi
    elif [[ -n $run_signal ]]; then
      return 1
    elif [[ ! -e $run_record.claim ]]; then
      : >"$run_record.blocked"
      return 1
    fi
    if [[ -e $run_record.claim && ! -r $run_record.claim ]]; then return 1; fi
  done
}

# The scheduler may requeue a follow-up, which is safe to run again until it has left a result.
can_restart() {
  [[ -n $row_restartable && $run_first_line == start* ]] && ! find_result "$run_record"
}

write_claim() {
  read_clock
  run_claim_line="start $run_now $HOSTNAME"
  printf '%s\n' "$run_claim_line" >"$run_record.claim"
}

# Fails if there is a claim already.
create_claim() {
  local status
  set -C
  write_claim
  status=$?
  set +C
  return "$status"
}

# If the state was deleted while the script ran, the same paths may now be those of a new run.
exit_if_claim_is_lost() {
  if ! read_claim "$run_record" || [[ $run_first_line != "$run_claim_line" ]]; then
    echo "flow: the state of $row_id was deleted while it ran, so its result is not recorded" >&2
    exit 1
  fi
}

# Writes the record for $run_outcome. Succeeds if the attempt is done.
record_result() {
  # After a signal the wrapper cannot tell a cancel from a kill for memory. The scheduler's
  # accounting can, so no result is written.
  if [[ $run_outcome == signal ]]; then return 1; fi
  if [[ $run_outcome != 'done' ]]; then
    : >"$run_record.failed"
    return 1
  fi
  if ((${#row_outputs[@]} + ${#row_keep[@]} == 0)); then
    record_done
    return
  fi
  find_old_versions
  record_done || return
  # The result is recorded first, so that a kill during a long removal does not cost the task.
  if ((${#run_old_versions[@]} > 0)); then delete_old_versions 2>>"${run_log:-/dev/null}"; fi
  return 0
}

record_done() {
  if ((run_retries == 0)) && [[ -z $run_digest ]]; then
    : >"$run_record.done"
  else
    record_done_and_rename_claim
  fi
}

# The claim's new name holds what status needs to know, so that status need not open the file.
record_done_and_rename_claim() {
  local named=$run_record.claim.$((run_retries + 1)).${run_digest:-0}
  # The count of executions must be on disk before the result is.
  if ((run_retries > 0)); then command ln "$run_record.claim" "$named" 2>/dev/null; fi
  : >"$run_record.done" || return 1
  if ((run_retries > 0)) && [[ -e $named ]]; then
    command rm -f "$run_record.claim"
  else
    ask_runner rename "$run_record.claim" "$named" || command mv -f "$run_record.claim" "$named"
  fi
  return 0
}
