# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Reads an attempt's row from the task table, which rows.ts and task-table.ts write.

# A row names only what it has. Any other row variable is unset, which reads as '', 0 or ().
reset_row() {
  unset -v "${!row_@}"
  row_attempt=1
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
  local name=${SLURM_JOB_NAME:-${LSB_JOBNAME:-${PBS_JOBNAME:-$JOB_NAME}}}
  if [[ -z $row_token || $name == *".${row_token%%-*}-"* ]]; then return 0; fi
  if [[ -n $name ]]; then exit_if_flow_job "$name"; fi
}

exit_if_flow_job() {
  local name=$1
  if [[ $name =~ \.[0-9a-f]{8}-${STEP_FOLDER##*/}-[0-9]+(\[.*)?$ ]]; then
    echo "flow: the job $name belongs to a run whose state was deleted, so it runs nothing" >&2
    exit 1
  fi
}
