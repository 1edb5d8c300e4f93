# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Only for: row_inputs row_input_patterns row_parent_folders
# Before a script starts: checks that its inputs exist, and makes this host see its parents' outputs.

# Fails, with the outcome "input", unless each input exists or is optional.
check_inputs() {
  local path
  local -A optional=()
  for path in "${row_parent_folders[@]}"; do
    exists_on_server "$path"
    reopen "$path"
  done
  for path in "${row_optional[@]}"; do optional[/$path]=1; done
  for path in "${row_inputs[@]}"; do
    if exists "$path" || [[ -n ${optional[/$path]} ]] || look_again "$path"; then continue; fi
    lacks_input "$path does not exist" || return
  done
  for path in "${row_input_patterns[@]}" "${row_one_of[@]}"; do
    if [[ -n ${optional[/$path]} ]]; then continue; fi
    match_pattern "$path"
    if ((${#run_matches[@]} == 0)); then lacks_input "nothing matches ${path//\\/}" || return; fi
  done
}

lacks_input() {
  printf 'flow: %s. If the script can do without it, list it as { optional: PATH }.\n' "$1" >&2
  cannot_start input "$1"
}
