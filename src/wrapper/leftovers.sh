# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Keeps leftovers, which are outputs that no done task stands behind, out of what a task reads.
# Only for: row_leftovers row_doubtful

# Succeeds if the path is a leftover, or lies inside one. The submit lists those that this task's
# patterns and folders cover, from the work directory if they are inside it.
is_leftover() {
  local path
  if [[ -z $row_leftovers_are_indexed ]]; then
    declare -gA run_leftovers
    run_leftovers=()
    for path in "${row_leftovers[@]}"; do run_leftovers[/$path]=1; done
    row_leftovers_are_indexed=1
  fi
  path=${1#"$WORK_FOLDER"/}
  while [[ $path == *//* ]]; do path=${path//\/\//\/}; done
  while [[ $path == ./* ]]; do path=${path#./}; done
  while [[ -z ${run_leftovers[/$path]} ]]; do
    if [[ $path != */* ]]; then return 1; fi
    path=${path%/*}
  done
}

# Fails if the script would find an output of a task that is not done. $row_doubtful has three words
# for each output that the submit could not judge: its task's record path or "=STATE", id and path.
check_doubtful_files() {
  local next record id path
  for ((next = 0; next < ${#row_doubtful[@]}; next += 3)); do
    record=${row_doubtful[next]} id=${row_doubtful[next + 1]} path=${row_doubtful[next + 2]}
    if [[ $record == '=done' ]] || exists "$STATE_FOLDER/steps/$record.done"; then continue; fi
    if ! exists "$path"; then continue; fi
    echo 'flow: set such files aside with: flow clean --leftovers' >&2
    cannot_start input "it would read $path, which is left over from $id"
    return
  done
}
