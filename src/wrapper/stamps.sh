# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Records the state of a task's files, from which flow later tells whether the task is outdated.
# What the two entry points print is appended to the claim. src/store/stamps.ts explains the lines.

# A longer list of files is stamped in a file of its own, which other attempts may share.
MAX_IN_CLAIM=100

has_stamps() {
  ((${#row_inputs[@]} + ${#row_input_patterns[@]} + ${#row_outputs[@]} + ${#row_scripts[@]} > 0))
}

# Runs before each execution of the script.
stamp_before_script() {
  run_has_details=''
  find_watched_files || return
  measure_files "${run_watched[@]#*:*:}"
  run_watched_before=("${run_watched[@]}") run_stats_before=("${run_stats[@]}")
  run_lists_before=$run_lists
  run_read=''
  print_stamps "${run_watched[@]}"
  printf %s "$run_lists"
}

# Prints a text that stays the same for as long as all that the task reads does.
describe_inputs() {
  printf %s "$run_read$run_lists_before"
}

# Runs after a script that succeeded. If it sets $run_digest, that goes into the claim's name.
stamp_after_success() {
  local outputs count
  find_watched_files
  run_listed=() run_links=()
  list_outputs "${row_outputs[@]}"
  outputs=("${run_listed[@]/#/0:wrote:}") count=${#run_watched[@]}
  measure_files "${run_watched[@]#*:*:}" "${run_listed[@]}"
  set_digest
  if [[ "${run_watched[*]} ${run_stats[*]:0:count} $run_lists" == \
    "${run_watched_before[*]} ${run_stats_before[*]} $run_lists_before" ]]; then
    run_stats=("${run_stats[@]:count}")
    print_stamps "${outputs[@]}"
  else
    print_stamps "${run_watched[@]/:/:after-}" "${outputs[@]}"
    # The bare word shows that there was a second look, even if it found no file.
    printf '%safter-\n' "${run_lists//list /list after-}"
    run_has_details=1
  fi
  print_links "${run_links[@]}"
  # This tells flow that the digests are not enough, and that it must open the claim.
  if [[ -n $run_has_details ]]; then run_digest=${run_digest:-0}.details; fi
}

# Sets $run_watched to POSITION:WORD:PATH for each file that the task reads, and $run_lists to the
# lines that stand for its long lists of files.
find_watched_files() {
  local path position=0 inputs=() roots=()
  run_watched=() run_lists=''
  for path in "${row_inputs[@]}"; do
    ((++position))
    if reopen "$path" || [[ -e $path ]]; then inputs+=("$position:read:$path"); fi
    if [[ -d $path ]]; then roots+=("$path"); fi
  done
  watch "${inputs[@]}" || return
  if ((${#roots[@]} + ${#row_input_patterns[@]} > 0)); then watch_listed_files || return; fi
  position=0
  for path in "${row_scripts[@]}"; do
    if ! exists "$path" || ! reopen "$path" || [[ ! -f $path ]]; then continue; fi
    # The submit has stamped this file, so only a newer one costs a process.
    if ((position++ < row_hashed_scripts)) && [[ $STEP_FOLDER/upstream.tsv -nt $path ]]; then continue; fi
    run_watched+=("0:named:$path") run_has_details=1
  done
}

watch_listed_files() {
  local pattern IFS=''
  for pattern in "${row_input_patterns[@]}"; do
    exists "${pattern%%[*?[\\]*}."
    shopt -u dotglob
    shopt -s nullglob
    set +f
    # shellcheck disable=SC2206 # The pattern is meant to be expanded, and IFS is empty.
    roots+=($pattern)
    set -f
  done
  IFS=$' \t\n'
  run_listed=() run_folders_above=() run_has_details=1
  list_inputs "${roots[@]}"
  watch "${run_listed[@]/#/0:listed:}"
}

# Adds entries of one word to $run_watched, or a line for them all to $run_lists.
watch() {
  if (($# <= MAX_IN_CLAIM)); then
    run_watched+=("$@")
    return
  fi
  local name word=${1#*:} file
  measure_files "${@#*:*:}"
  name=$(printf '%s\0' "$@" "${run_stats[@]}" | command sha256sum) || return
  name=${name:0:32}
  file=$STATE_FOLDER/stamps/$name
  # Only the first attempt that finds these files as they are has to hash them.
  if ! exists "$file"; then
    print_stamps "$@" >"$file.${STEP_FOLDER##*/}.$run_slot" || return
    command mv -f "$file.${STEP_FOLDER##*/}.$run_slot" "$file" || return
  fi
  run_lists+="list ${word%%:*} $name"$'\n' run_has_details=1
}

# Sums up the sizes and times in $run_stats: first those of the inputs, then those of the outputs.
set_digest() {
  local entry index=0 position=0 read='' wrote=''
  for entry in "${run_watched[@]}"; do
    if [[ ${entry#*:} == read:* ]]; then sum_up read "${entry%%:*}" "${run_stats[index]}"; fi
    ((++index))
  done
  if ((${#row_inputs[@]} > 0)); then run_digest=${read:-0}; fi
  # A folder or a link among the outputs can be compared only with its lines.
  if ((${#row_outputs[@]} == 0)) || [[ ${run_listed[*]} != "${row_outputs[*]}" ]]; then return; fi
  for entry in "${run_stats[@]:index}"; do sum_up wrote $((++position)) "$entry"; done
  run_digest=${run_digest:-0}.w$wrote
}

# sum_up VARIABLE POSITION STAT: adds a file to a digest, as `digest` in src/files/disk.ts does.
sum_up() {
  local time=${3#* } term
  if [[ $3 == - ]]; then return; fi
  for term in "$2" "${3% *}" "${time%.*}" $((10#${time#*.})); do
    (($1 = ($1 * 1000003 + term % 2147483647) % 2147483647))
  done
}
