# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Gives the script its variables and its shell.

# The task's own bash runs these. Its texts reach it in the environment, since every user of a node
# can read a command line.
#
# Before bash 4.4 there is no inherit_errexit, so a trap ends a $( ) at its first failure. There
# too, -u takes an empty array for one that is unset, so a task that has one runs without it.
# shellcheck disable=SC2016
START_PROGRAM='export -n __flow_{program,setup,run,versions,versions_file}; '\
'shopt -s inherit_errexit 2>/dev/null || { set -E; '\
'trap '\''__flow_code=$?; [[ $SHELLOPTS != *errexit* ]] || exit $__flow_code'\'' ERR; }; '
# shellcheck disable=SC2016
SETUP_PROGRAM='set -eo pipefail; eval "$__flow_setup"; '
# shellcheck disable=SC2016
RUN_PROGRAM='set -euo pipefail; [[ ${__flow_empty-}:$BASH_VERSION != 1:4.[23].* ]] || set +u; '\
'eval "$__flow_run"'
# The command runs in a subshell, so that nothing it does can fail or change the task.
# shellcheck disable=SC2016
VERSIONS_PROGRAM='(set +eu; trap - ERR; eval "$__flow_versions") &>"$__flow_versions_file" || :; '

# Sets $run_rows_file to the file that becomes $FLOW_ROWS, if the job has one.
write_rows_file() {
  run_rows_file=${row_rows_file:+$STEP_FOLDER/$row_rows_file}
  if [[ -z $row_has_rows ]]; then return 0; fi
  run_rows_file=$run_record.rows
  run_temporary_files+=("$run_rows_file")
  printf %s "$row_rows" >"$run_rows_file"
}

# Replaces this process with the task. The task's variables may have any name, the wrapper's own
# included, so whatever is needed after they are set has a name that starts with __flow_.
exec_task() {
  build_program
  exec_program
}

# Sets $__flow_program to the text that the task's own bash runs.
build_program() {
  __flow_program=$START_PROGRAM$row_lists$run_named_lists$SETUP_PROGRAM
  __flow_program+=${row_versions:+$VERSIONS_PROGRAM}$RUN_PROGRAM
  if [[ -n $row_warn_signal ]]; then add_warning_trap; fi
  if [[ -n $row_image && -n $row_grace ]]; then add_container_trap; fi
  # Grid Engine sends USR1 to every process of a job that it is about to suspend.
  if [[ -n $SGE_JOB_SPOOL_DIR && $row_warn_signal != USR1 ]]; then
    __flow_program="trap '' USR1; $__flow_program"
  fi
}

exec_program() {
  __flow_job=$row_job
  __flow_texts=(
    "__flow_program=$__flow_program" "__flow_setup=$row_setup"
    "__flow_run=${row_command:-$row_script}" "__flow_versions=$row_versions"
    "__flow_versions_file=$FULL_PATH_PREFIX$run_record.versions"
  )
  if [[ -n $run_runner ]]; then exec {run_runner}>&-; fi
  # processes.sh knows the script's processes by this mark.
  export __flow_execution=$run_wrapper_pid.$BASHPID
  if [[ -n $row_image ]]; then exec_in_container; fi
  __flow_bash=$BASH
  set_task_environment
  builtin export "${__flow_texts[@]}"
  # shellcheck disable=SC2016
  builtin exec "$__flow_bash" -c 'eval "$__flow_program"' "$__flow_job"
}

# Sets the submitter's environment, and the task's variables over it. Only a subshell may call this.
set_task_environment() {
  __flow_vars=("${row_vars[@]}" "${run_named_vars[@]}")
  __flow_env=("${row_env[@]}") __flow_unset=("${row_unset[@]}")
  __flow_own=(
    "FLOW_TASK=$row_id" "FLOW_JOB=$row_job" "FLOW_ATTEMPT=$((row_attempt + run_retries))"
    "FLOW_CPUS=$row_cpus" "FLOW_MEMORY_MB=$row_memory" "FLOW_DEADLINE=$run_deadline"
    "FLOW_UPSTREAM=$FULL_PATH_PREFIX$run_upstream_file"
    "FLOW_PIPELINE_DIR=$row_pipeline_folder"
  )
  if [[ -n $run_rows_file ]]; then __flow_own+=("FLOW_ROWS=$FULL_PATH_PREFIX$run_rows_file"); fi
  # `flow time-left` compares this with the job's limit, to see whether that has been raised.
  if time_can_be_granted; then
    __flow_own+=("__flow_allocation_seconds=$row_allocation_seconds")
  fi
  if [[ -n $run_scratch ]]; then __flow_own+=("TMPDIR=$run_scratch"); fi
  # Only a follow-up submits jobs that are to have this same environment. See environment.ts.
  if [[ -z $row_restartable ]]; then __flow_unset+=(__flow_environment_id); fi
  load_environment || exit
  # Bash cannot export an array, and the wrapper may have one with a task variable's name.
  builtin unset -v "${__flow_unset[@]}" "${__flow_vars[@]%%=*}" "${__flow_env[@]%%=*}"
  builtin export "${__flow_vars[@]}" "${__flow_env[@]}" "${__flow_own[@]}"
}

# The local runner, which gives the element as an argument, may itself be inside a Slurm job.
time_can_be_granted() {
  [[ -n $SLURM_JOB_ID && -z $GIVEN_ELEMENT && -n $row_allocation_seconds ]]
}
