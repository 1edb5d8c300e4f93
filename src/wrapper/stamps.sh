# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Records the state of a task's files, from which flow later tells whether the task is outdated.
# What the two calls print is appended to the claim.

# Runs before each execution of the script. Prints each input's size and modification time.
stamp_before_script() {
  local index present=() indexes=() start size time term nth=0
  run_input_digest=0
  for index in "${!row_inputs[@]}"; do
    if [[ -e ${row_inputs[index]} ]]; then
      present+=("${row_inputs[index]}")
      indexes+=("$index")
    fi
  done
  # A command line has room for a thousand paths.
  for ((start = 0; start < ${#present[@]}; start += 1000)); do
    while read -r size time; do
      index=${indexes[nth++]}
      printf 'input %s %s %s\n' "$index" "$size" "$time"
      for term in $((index + 1)) "$size" "${time%.*}" $((10#${time#*.})); do
        run_input_digest=$(((run_input_digest * 1000003 + term % 2147483647) % 2147483647))
      done
    done < <(LC_ALL=C exec stat -Lc '%s %.9Y' -- "${present[@]:start:1000}")
  done
}

# Runs after a script that succeeded, before the claim's "end" line. If it sets $run_digest, that
# goes into the name of the claim.
stamp_after_success() {
  if ((${#row_inputs[@]} > 0)); then run_digest=$run_input_digest; fi
}
