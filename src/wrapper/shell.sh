# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Gives one task its variables outside any run, for `flow shell`. shell.ts puts this after the parts
# that it shares with the wrapper, and defines set_row.

# start_task MODE: "run" runs the task, and "shell" starts a shell that has all that the task has.
start_task() {
  cd -- "$WORK_FOLDER" || return
  __flow_files=$(command mktemp -d "${TMPDIR:-/tmp}/flow-shell.XXXXXXXX") || return
  if [[ $__flow_files != /* ]]; then __flow_files=$PWD/$__flow_files; fi
  trap 'command rm -rf -- "$__flow_files"' EXIT
  FULL_PATH_PREFIX='' STEP_FOLDER=$__flow_files run_record=$__flow_files/task
  reset_row
  set_row || return
  row_env+=("__flow_files=$__flow_files")
  run_deadline=$SLURM_JOB_END_TIME run_retries=0 run_runner=''

  printf 'id\tstate\n' >"$STEP_FOLDER/upstream.tsv"
  dependencies_met && write_upstream_file && write_rows_file || return
  if [[ $1 == shell ]]; then row_fresh=''; fi
  LC_ALL=C prepare_files || return
  if [[ -n $run_scratch ]]; then trap 'remove_scratch; command rm -rf -- "$__flow_files"' EXIT; fi
  if [[ $1 == run ]]; then (exec_task </dev/null); else (exec_shell); fi
}

# The task is to have this process's environment, not one that a submit saved.
load_environment() {
  restore_variables
}

# A command that fails, in `setup` or typed, must not end the shell.
# shellcheck disable=SC2016
exec_shell() {
  SETUP_PROGRAM=${SETUP_PROGRAM/set -eo pipefail; /}
  RUN_PROGRAM="run_script() (set -e; $RUN_PROGRAM); "
  if [[ ! -t 0 ]]; then
    RUN_PROGRAM+='eval "$(command cat)"'
    exec_task
  fi
  RUN_PROGRAM+='PS1='\''[$FLOW_TASK] \W\$ '\'
  build_program
  printf '%s\n' "$__flow_program" >"$__flow_files/bashrc" || return
  __flow_program='exec "$BASH" --rcfile "$__flow_files/bashrc" -i'
  exec_program
}
