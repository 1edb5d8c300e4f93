# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Tells the leftovers among a pattern's matches: outputs that no done task stands behind.
# Only for: row_leftovers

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
