# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Reads the submitter's environment from its private file, and removes that when the run is over.
# src/store/environments.ts says where it is.

# Sets the submitter's environment. Only a subshell may call this.
load_environment() {
  __flow_file=${FLOW_ENVIRONMENT:-$STATE_FOLDER/steps/$row_environment_step/environment.sh}
  unset -v FLOW_ENVIRONMENT
  # shellcheck source=/dev/null
  . "$__flow_file" || load_inherited_environment
}

# Slurm gives a job the submitter's environment too, so its nodes need not see the home directory.
load_inherited_environment() {
  if [[ -z $SLURM_JOB_ID || -z $__flow_environment_id ]]; then
    echo "flow: $HOSTNAME cannot read the submitter's environment, which $__flow_file names." \
      'If the nodes do not see that folder, set "environment-dir" in the site file.' >&2
    return 1
  fi
  restore_variables
}

# The wrapper has set variables of its own since it started, but /proc has them as they came.
restore_variables() {
  unset -v LC_ALL
  while IFS= read -rd '' __flow_entry; do
    if [[ $__flow_entry =~ ^([a-z][A-Za-z0-9_]*|LC_ALL|MASK|[A-Z_]+_(FOLDER|COUNT|SIZE))= ]]; then
      builtin unset -v "${__flow_entry%%=*}"
      builtin export "${__flow_entry?}"
    fi
  done </proc/$$/environ
}

# Follows an attempt that is done. If all the run's attempts are, no job needs an environment any
# more. After a failure this is left to the next flow command, which can ask the scheduler.
# tidyEnvironments in src/engine/privacy.ts writes the list.
forget_environments_if_last() {
  local end=$((FIRST_SLOT + SLOT_COUNT)) folder names step first count
  # This first test ends it for most tasks. A group's count is that of its elements.
  attempts_are_done "${STEP_FOLDER##*/}" $((run_slot + 1)) $((end - run_slot - 1)) || return
  {
    IFS= read -r folder && read -ra names || return
    while read -r step first count; do
      attempts_are_done "$step" "$first" "$count" || return
    done
  } <"$STATE_FOLDER/unfinished" || return
  if [[ -O $STATE_FOLDER/unfinished ]]; then (cd -- "$folder" && exec rm -f -- "${names[@]}"); fi
} 2>/dev/null

# attempts_are_done STEP FIRST COUNT: looks at the last first, which is the likeliest not to be.
attempts_are_done() {
  local slot
  for ((slot = $2 + $3 - 1; slot >= $2; slot--)); do
    [[ -e $STATE_FOLDER/steps/$1/$((slot / SHARD_SIZE))/$slot.done ]] || return
  done
}
