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

# Fails if the script would find an output of a task that is not done. $row_doubtful has the id of
# each such task that the submit could not judge, and then a path.
check_doubtful_files() {
  local id state rest next
  local -A is_done=()
  if [[ -n $run_upstream_file ]]; then
    while IFS=$'\t' read -r id state rest; do
      if [[ $state == 'done' ]]; then is_done[/$id]=1; fi
    done <"$run_upstream_file"
  fi
  for ((next = 0; next < ${#row_doubtful[@]}; next += 2)); do
    id=${row_doubtful[next]}
    if [[ -n ${is_done[/$id]} ]] || ! exists "${row_doubtful[next + 1]}"; then continue; fi
    echo 'flow: set such files aside with: flow clean --leftovers' >&2
    cannot_start input "it would read ${row_doubtful[next + 1]}, which is left over from $id"
    return
  done
}
