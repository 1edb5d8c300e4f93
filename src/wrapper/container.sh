# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Starts the task in an Apptainer or Singularity image.
# Only for: row_image

exec_in_container() {
  __flow_image=$row_image __flow_gpus=$row_gpus __flow_folder=$WORK_FOLDER
  __flow_pipeline_folder=$row_pipeline_folder __flow_script=$row_script
  set_task_environment
  __flow_exec_in_container
  # With the submitter's `execfail` option, a failed exec returns.
  builtin exit 127
}

# The runtime unmounts the image when the script's shell ends, so for the `grace` to be of use, that
# shell must outlive the program that saves its work on TERM.
add_container_trap() {
  local action='wait; exit 143'
  if [[ $row_warn_signal == TERM ]]; then action=:; fi
  __flow_program="trap '$action' TERM; $__flow_program"
}

# This runs in the task's environment, where the submitter's functions may replace any command.
__flow_exec_in_container() {
  __flow_runtime=$(builtin type -P apptainer || builtin type -P singularity)
  __flow_runtime=${__flow_runtime:-apptainer}
  __flow_help=$("$__flow_runtime" exec --help 2>&1)
  __flow_options=(--pwd "$__flow_folder")
  __flow_mount "$__flow_folder"
  if [[ $__flow_pipeline_folder/ != "$__flow_folder"/* && -d $__flow_pipeline_folder ]]; then
    if [[ ${__flow_texts[*]}$__flow_script == *FLOW_PIPELINE_DIR* ]]; then
      __flow_mount "$__flow_pipeline_folder"
    fi
  fi
  # `flow shell` keeps the task's files outside the work directory.
  if [[ -n $__flow_files ]]; then __flow_mount "$__flow_files"; fi
  # A scheduler's folder for the job is rarely among those that a site mounts.
  if [[ $TMPDIR == /* && $TMPDIR != /tmp && -d $TMPDIR ]]; then
    __flow_mount "$TMPDIR"
    __flow_own+=("TMPDIR=$TMPDIR")
  fi
  if [[ -n $__flow_gpus ]]; then __flow_options+=(--nv); fi

  # These say which part of the node is the task's, which it must know in a clean environment too.
  for __flow_name in {CUDA,ROCR,HIP}_VISIBLE_DEVICES ZE_AFFINITY_MASK GPU_DEVICE_ORDINAL \
    OMP_NUM_THREADS SLURM_CPUS_PER_TASK NSLOTS NCPUS LSB_DJOB_NUMPROC __flow_execution; do
    if [[ -n ${!__flow_name+set} ]]; then __flow_own+=("$__flow_name=${!__flow_name}"); fi
  done

  # The variables go in through a descriptor, which no setting such as APPTAINER_CLEANENV removes, no
  # release evaluates and no other user can read. With --no-eval, `env` is set the runtime's way, so
  # that --nv can add to it.
  if [[ $__flow_help == *--no-eval* ]]; then
    __flow_options+=(--no-eval)
    __flow_prefix=APPTAINERENV_
    if [[ $__flow_help != *[Aa]pptainer* ]]; then __flow_prefix=SINGULARITYENV_; fi
    if ((${#__flow_env[@]} > 0)); then builtin export "${__flow_env[@]/#/$__flow_prefix}"; fi
    # `env` wins over a variable of the same name.
    __flow_exports=()
    for __flow_each in "${__flow_vars[@]}"; do
      __flow_name=$__flow_prefix${__flow_each%%=*}
      if [[ -z ${!__flow_name+set} ]]; then __flow_exports+=("$__flow_each"); fi
    done
    __flow_exports+=("${__flow_own[@]}")
  else
    __flow_exports=("${__flow_vars[@]}" "${__flow_env[@]}" "${__flow_own[@]}")
  fi
  builtin printf -v __flow_words '%q ' "${__flow_exports[@]}" "${__flow_texts[@]}"
  # shellcheck disable=SC2016
  builtin exec "$__flow_runtime" exec "${__flow_options[@]}" "$__flow_image" bash -c \
    'read -ru 9 __flow_run || exit; exec 9<&-; eval "export $__flow_run"; eval "$__flow_program"' \
    "$__flow_job" 9<<<"$__flow_words"
}

__flow_mount() {
  if [[ $__flow_help == *--mount* ]]; then
    # --bind would split the path at a comma or a colon. --mount takes CSV.
    __flow_quoted=${1//\"/\"\"}
    __flow_options+=(--mount "type=bind,\"source=$__flow_quoted\",\"destination=$__flow_quoted\"")
  else
    __flow_options+=(--bind "$1")
  fi
}
