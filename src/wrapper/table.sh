# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Reads an attempt's row from the task table, which rows.ts and task-table.ts write.

# src/store/paths.ts has the same two numbers.
SHARD_SIZE=1000 TABLE_SIZE=200

# Gives every row variable its default, so that a row need only name what it has.
reset_row() {
  row_first_slot=0 row_logs='' row_token='' row_environment_step='' row_latency_wait=0
  row_cpus='' row_memory='' row_gpus='' row_seconds='' row_allocation_seconds=''
  row_job='' row_setup='' row_script='' row_image='' row_retries=0 row_retry_on=''
  row_id='' row_attempt=1 row_lists='' row_needs='' row_columns='' row_follow_ups=()
  row_vars=() row_env=() row_unset=() row_inputs=() row_outputs=() row_pass=() row_fail=()
  row_matches=() row_fresh='' row_keep=() row_named_files='' row_pipeline_folder=''
  row_input_patterns=() row_scripts=() row_hashed_scripts=0 row_check_rewrite='' row_must_rewrite=''
  row_has_rows='' row_rows='' row_rows_file='' row_restartable=''
  row_scratch='' row_scratch_parent='' row_versions=''
  row_grace='' row_warn_signal='' row_warn_before=''
}

# Sets the row variables for $run_slot: first from the line of its array, then from its own row.
load_row() {
  local path=${run_record%/*}/rows.$((run_slot % SHARD_SIZE / TABLE_SIZE))
  if [[ $path != "$run_table_path" ]]; then
    exists "$path"
    mapfile -t run_table <"$path" || return
    run_table_path=$path
  fi
  local row=${run_table[run_slot % TABLE_SIZE]}
  if [[ $row != row_array=* ]]; then return 1; fi
  reset_row
  eval "${row%% *}" && eval "${run_table[TABLE_SIZE + row_array]}" && eval "$row" || return
  exit_if_job_of_other_run
}

# If the state is deleted and the pipeline submitted again, the old run's queued jobs find the new
# run's wrapper at their path. A job's name ends in a token that starts with its run's id.
exit_if_job_of_other_run() {
  local name=${SLURM_JOB_NAME:-${LSB_JOBNAME:-$JOB_NAME}}
  if [[ -n $GIVEN_ELEMENT || -z $row_token || $name == *".${row_token%%-*}-"* ]]; then return 0; fi
  if [[ -n $name ]]; then exit_if_flow_job "$name"; fi
}

exit_if_flow_job() {
  local name=$1
  if [[ $name =~ \.[0-9a-f]{8}-${STEP_FOLDER##*/}-[0-9]+(\[.*)?$ ]]; then
    echo "flow: the job $name belongs to a run whose state was deleted, so it runs nothing" >&2
    exit 1
  fi
}
