# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Runs one element of a flow submission on a compute node: wrapper.sh FIRST COUNT PACK [ELEMENT]
#
# The submission holds this step's attempts FIRST to FIRST + COUNT - 1, PACK to an element. For a
# group, PACK is 0 and COUNT is the number of elements. For each of its own attempts the wrapper
# checks the dependencies, claims the attempt, runs the script and records the result.
# It needs bash 4.2 and coreutils, and exits 0 or 1.
#
# Constants are in upper case. The task table sets the variables named row_*, and those named run_*
# describe the attempt that is running.
#
# script.ts puts the functions of this folder's other files above this text.

FIRST_SLOT=$1 SLOT_COUNT=$2 PACK_SIZE=$3 GIVEN_ELEMENT=$4
STOP_SIGNALS=(TERM INT HUP QUIT USR1 USR2 XCPU)

# The state's paths are relative to the work directory, so they stay right if that is moved.
WORK_FOLDER=${0%/.flow/*}
STEP_FOLDER=${0#"$WORK_FOLDER"/}
STEP_FOLDER=${STEP_FOLDER%/*}
STATE_FOLDER=${STEP_FOLDER%/steps/*}
cd -- "$WORK_FOLDER/" || exit 1
WORK_FOLDER=$PWD FULL_PATH_PREFIX=$PWD/

# Runs the attempt in $run_slot. Succeeds if the attempt is done.
run_attempt() {
  local status
  run_record=$STEP_FOLDER/$((run_slot / SHARD_SIZE))/$run_slot
  if [[ -e $STEP_FOLDER/cancelled ]]; then return 1; fi
  if [[ -e $run_record.done ]]; then return 0; fi
  if ! load_row; then
    echo "flow: cannot read attempt $run_slot of $WORK_FOLDER/$STEP_FOLDER" >&2
    return 1
  fi
  claim_attempt || return 1
  # A wrapper that succeeds may rename its claim, which lets a second wrapper take the name.
  if [[ -e $run_record.done ]]; then
    command rm -f "$run_record.claim"
    return
  fi
  run_temporary_files=() run_rows_file='' run_suspended=0
  if [[ -n $row_needs$row_rows_file$row_has_rows ]]; then
    write_upstream_file && write_rows_file || return 1
  fi
  if [[ -n $row_may_spare ]] && spare_attempt; then
    status=0 run_started=${run_now%.*}
  else
    run_with_retries
    record_result
    status=$?
  fi
  if [[ -n $row_lifts ]]; then start_ready_children; fi
  if ((status == 0)); then forget_environments_if_last; else start_early_follow_up; fi
  if [[ -z $__flow_worker ]]; then remove_temporary_files; fi
  return "$status"
}

remove_temporary_files() {
  if ((${#run_temporary_files[@]} > 0)); then command rm -f "${run_temporary_files[@]}"; fi
}

run_element() {
  local element=${GIVEN_ELEMENT:-${SLURM_ARRAY_TASK_ID:-${SGE_TASK_ID:-$LSB_JOBINDEX}}}
  local size=$SLOT_COUNT
  if ((PACK_SIZE > 1)); then size=$(((SLOT_COUNT + PACK_SIZE - 1) / PACK_SIZE)); fi
  if ((size == 1)); then element=1; fi
  if [[ $element != [1-9]* || $element == *[!0-9]* ]] || ((element > size)); then
    echo "flow: the scheduler gave no usable array index: '$element'" >&2
    return 1
  fi
  if ((PACK_SIZE != 1)); then
    # shellcheck source=/dev/null
    exists "$STEP_FOLDER/pack.sh" && . "$STEP_FOLDER/pack.sh" && run_pack "$element"
    return
  fi
  if [[ -n $run_signal ]] || work_folder_moved; then return 1; fi
  run_slot=$((FIRST_SLOT + element - 1))
  run_attempt || return 1
}

run_signal='' run_pid='' run_table_path='' run_seconds_waited=0 run_stopped_for=''
run_ancestors='' run_kill_counter='' run_parallel=1 run_runner=''
export -n __flow_worker __flow_local __flow_answers
set_traps
if [[ -n $__flow_worker ]]; then run_as_worker; else run_element; fi
exit
