# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Records the state of a task's files, from which flow later tells whether the task is outdated.
# What the two entry points print is appended to the claim, and src/store/stamps.ts parses it.

has_stamps() {
  ((${#row_inputs[@]} + ${#row_outputs[@]} + ${#row_scripts[@]} > 0))
}

# Runs before each execution of the script.
stamp_before_script() {
  run_has_details=''
  stamp_scripts script-before
  if ((${#row_inputs[@]} + ${#row_outputs[@]} == 0)); then return; fi
  local path old_outputs=()
  if [[ -n $row_check_rewrite ]]; then
    list_files "${row_outputs[@]}"
    old_outputs=("${run_listed[@]}")
  fi
  list_input_files
  stat_files "${row_inputs[@]}" "${run_listed[@]}" "${old_outputs[@]}"
  hash_small_files "${row_inputs[@]}" "${run_listed[@]}"
  print_stamps read "${row_inputs[@]}"
  print_stamps listed "${run_listed[@]}"
  if [[ -n $run_too_many ]]; then echo too-many; fi
  digest_inputs
  run_listed_before=("${run_listed[@]}") run_too_many_before=$run_too_many
  declare -gA run_stat_before run_hash_before
  run_stat_before=() run_hash_before=()
  for path in "${!run_stat[@]}"; do
    run_stat_before[$path]=${run_stat[$path]}
    run_hash_before[$path]=${run_hash[$path]}
  done
}

# Runs after a script that succeeded. If it sets $run_digest, that goes into the claim's name.
stamp_after_success() {
  stamp_scripts script-after
  if ((${#row_inputs[@]} + ${#row_outputs[@]} > 0)); then stamp_files_after; fi
  if ((${#row_inputs[@]} > 0)); then run_digest=$run_input_digest; fi
  # This tells flow that the digest is not enough, and that it must open the claim.
  if [[ -n $run_has_details ]]; then run_digest=${run_digest:-0}.details; fi
}

stamp_files_after() {
  local path inputs=() moved=() outputs=()
  list_input_files
  if [[ -n $run_too_many_before ]]; then run_listed=(); fi
  inputs=("${row_inputs[@]}" "${run_listed[@]}")
  list_files "${row_outputs[@]}"
  outputs=("${run_listed[@]}")
  if [[ -n $run_too_many ]]; then outputs=("${row_outputs[@]}"); fi
  stat_files "${inputs[@]}" "${outputs[@]}"
  for path in "${inputs[@]}"; do
    if [[ ! -d $path && ${run_stat[/$path]% *} != "${run_stat_before[/$path]% *}" ]]; then
      moved+=("$path")
    fi
  done
  hash_small_files "${outputs[@]}" "${moved[@]}"
  print_stamps wrote "${outputs[@]}"
  for path in "${moved[@]}"; do
    # A small file that was only touched has the same hash.
    if [[ -z ${run_hash[/$path]} || ${run_hash[/$path]} != "${run_hash_before[/$path]}" ]]; then
      print_stamps changed "$path"
      run_has_details=1
    fi
  done
  for path in "${run_listed_before[@]}"; do
    if [[ ! -e $path ]]; then
      print_path removed "$path"
      run_has_details=1
    fi
  done
  if [[ -n $row_check_rewrite ]]; then check_rewritten; fi
}

# Notes the outputs that the script left as an earlier attempt had left them.
check_rewritten() {
  local output path untouched=0
  for output in "${row_outputs[@]}"; do
    # Making a link again does not change the file that it points to.
    if [[ -L ${output%/} ]]; then continue; fi
    list_files "$output"
    if ((${#run_listed[@]} == 0)); then continue; fi
    for path in "${run_listed[@]}"; do
      if [[ ${run_stat[/$path]} != "${run_stat_before[/$path]:--}" ]]; then continue 2; fi
    done
    print_path untouched "$output"
    run_has_details=1
    ((++untouched))
  done
  if [[ -n $row_must_rewrite ]] && ((untouched == ${#row_outputs[@]})); then
    run_outcome=output
    run_detail="${row_outputs[0]} was not written: it is left from an attempt that failed"
  fi
}

# The submit hashed the first $row_hashed_scripts scripts. Only one that is newer needs a process.
stamp_scripts() {
  local index path
  for index in "${!row_scripts[@]}"; do
    path=${row_scripts[index]}
    if ! exists "$path" || ! reopen "$path" || [[ ! -f $path ]]; then continue; fi
    if ((index < row_hashed_scripts)) && [[ $STEP_FOLDER/wrapper.sh -nt $path ]]; then continue; fi
    declare -gA run_hash
    run_hash=()
    hash_files "$path"
    if [[ -n ${run_hash[/$path]} ]]; then
      printf '%s %s %s\n' "$1" "$index" "${run_hash[/$path]}"
    fi
    run_has_details=1
  done
}

# Sums up the inputs' sizes and times. `inputDigest` in src/status/file-stats.ts is its twin.
digest_inputs() {
  local index stat time term
  run_input_digest=0
  for index in "${!row_inputs[@]}"; do
    stat=${run_stat[/${row_inputs[index]}]% *}
    if [[ -z $stat ]]; then continue; fi
    time=${stat#* }
    for term in $((index + 1)) "${stat% *}" "${time%.*}" $((10#${time#*.})); do
      run_input_digest=$(((run_input_digest * 1000003 + term % 2147483647) % 2147483647))
    done
  done
}

# print_stamps WORD PATH...: prints "WORD SIZE TIME HASH PATH" for each path that exists.
print_stamps() {
  local word=$1 path hash
  shift
  for path; do
    if [[ -z ${run_stat[/$path]} ]]; then continue; fi
    hash=${run_hash[/$path]:--}
    if [[ -d $path ]]; then hash=folder; fi
    print_path "$word ${run_stat[/$path]% *} $hash" "$path"
  done
}

print_path() {
  local path=${2//\\/\\\\}
  printf '%s %s\n' "$1" "${path//$'\n'/\\n}"
}
