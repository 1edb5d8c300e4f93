# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Records the state of a task's files, from which flow later tells whether the task is outdated.
# What the two entry points print is appended to the claim. src/store/stamps.ts explains the lines.
# Only for: row_inputs row_input_patterns row_outputs row_named row_stamped row_keep row_last row_complete

# Runs before each execution of the script.
stamp_before_script() {
  run_has_details=''
  find_watched_files || return
  measure_files "${run_watched[@]#*:*:}"
  run_watched_before=("${run_watched[@]}") run_stats_before=("${run_stats[@]}")
  run_marks_before=("${run_marks[@]}") run_lists_before=$run_lists
  if ((run_retries == 0)); then run_absent_first=$run_absent; fi
  print_stamps "${run_watched[@]}"
  printf %s "$run_lists"
}

# Runs after a script that succeeded. If it sets $run_digest, that goes into the claim's name.
stamp_after_success() {
  local outputs count
  if ! find_watched_files; then
    run_outcome=input run_detail=${run_obstacle_detail:-its inputs could not be stamped}
    return
  fi
  run_listed=() run_links=()
  list_outputs "${row_outputs[@]}"
  if ((${#run_listed[@]} > MAX_HASHED_FILES)); then
    outputs=("${run_listed[@]:MAX_HASHED_FILES}") run_listed=("${run_listed[@]:0:MAX_HASHED_FILES}")
    in_batches print_unhashed "${outputs[@]/#/0:wrote:}"
  fi
  outputs=("${run_listed[@]/#/0:wrote:}") count=${#run_watched[@]}
  measure_files "${run_watched[@]#*:*:}" "${run_listed[@]}"
  set_digest
  if [[ "${run_watched[*]} ${run_stats[*]:0:count} ${run_marks[*]:0:count} $run_lists" == \
    "${run_watched_before[*]} ${run_stats_before[*]} ${run_marks_before[*]} $run_lists_before" ]]; then
    run_stats=("${run_stats[@]:count}") run_marks=("${run_marks[@]:count}")
    print_stamps "${outputs[@]}"
  else
    only_named_files_appeared || run_has_details=1
    print_stamps "${run_watched[@]/:/:after-}" "${outputs[@]}"
    # The bare word shows that there was a second look, even if it found no file.
    printf '%safter-\n' "${run_lists//list /list after-}"
  fi
  print_links "${run_links[@]}"
  # This tells flow that the digests are not enough, and that it must open the claim.
  if [[ -n $run_has_details ]]; then run_digest=${run_digest:-0}.details; fi
}

# Scripts often name outputs that their job does not list. Those cannot outdate the task.
only_named_files_appeared() {
  local index next=0
  for index in "${!run_watched[@]}"; do
    if [[ "${run_watched[index]} ${run_stats[index]} ${run_marks[index]}" == \
      "${run_watched_before[next]} ${run_stats_before[next]} ${run_marks_before[next]}" ]]; then
      ((++next))
    elif [[ ${run_watched[index]#*:} != named:* ]]; then
      return 1
    fi
  done
  ((next == ${#run_watched_before[@]}))
}

# Sets $run_watched to POSITION:WORD:PATH for each file that the task reads, and $run_lists to the
# lines that stand for its long lists of files.
find_watched_files() {
  local path roots=()
  run_watched=() run_lists='' run_absent=' '
  if ((${#row_inputs[@]} > 0)); then
    watch_paths read "${row_input_starts[*]}" "${row_inputs[@]}" || return
  fi
  if ((${#roots[@]} + ${#row_input_patterns[@]} > 0)); then watch_listed_files || return; fi
  if ((${#row_named[@]} > 0)); then
    watch_paths named "${row_named_starts[*]}" "${row_named[@]}" || return
  fi
  for path in "${row_stamped[@]}"; do
    # The submit has stamped this file, so only one that is newer costs a process.
    if reopen_named "$path" && [[ ! $STEP_FOLDER/upstream.tsv -nt $path ]]; then
      run_watched+=("0:named:$path") run_has_details=1
    fi
  done
}

# watch_paths WORD STARTS PATH...: watches those that exist, and adds the input folders to $roots.
# A long list, which other tasks may share, starts at each of the positions in STARTS.
watch_paths() {
  local word=$1 starts=" $2 " position=0 entries=() path
  shift 2
  for path; do
    if [[ $starts == *" $position "* ]]; then
      watch "${entries[@]}" || return
      entries=() run_has_details=1
    fi
    ((++position))
    if [[ $word == named ]]; then
      if ! reopen_named "$path"; then
        run_absent+="named:$path "
        continue
      fi
    elif [[ -d $path ]]; then
      roots+=("$path")
    elif ! reopen "$path" && [[ ! -e $path ]]; then
      continue
    fi
    entries+=("$position:$word:$path")
  done
  watch "${entries[@]}"
}

# Succeeds for a regular file. The work directory has just been reopened, so its names are current.
reopen_named() {
  if [[ $1 == */* || -L $1 ]]; then exists "$1" || return; fi
  reopen "$1"
  [[ -f $1 ]]
}

watch_listed_files() {
  local pattern
  for pattern in "${row_input_patterns[@]}"; do
    match_pattern "$pattern"
    roots+=("${run_matches[@]}")
  done
  run_listed=() run_folders_above=() run_has_details=1
  list_inputs "${roots[@]}"
  if ((${#run_listed[@]} > MAX_LISTED)); then
    cannot_start input "its input folders and patterns hold over $MAX_LISTED files"
    return
  fi
  watch "${run_listed[@]/#/0:listed:}"
}

# Prints a text that stays the same for as long as all that the task reads does. It leaves out what
# the task writes itself, or no checkpoint would ever be taken up again. Run it in a subshell.
describe_inputs() {
  local MAX_IN_CLAIM=$MAX_LISTED entry path entries=() word size time hash
  find_watched_files
  for entry in "${run_watched[@]}"; do
    # A named file that was not there at the first execution is the work of that one.
    if ((run_retries > 0)) && [[ $run_absent_first == *" ${entry#*:} "* ]]; then continue; fi
    for path in "${row_keep[@]}" "${row_outputs[@]}" "${row_written[@]}" "${row_ignored[@]}"; do
      path=${path#./} word=${entry#*:*:}
      # shellcheck disable=SC2053 # An ignored path may be a pattern.
      if [[ ${word#./}/ == "${path%/}"/* || ${word#./} == $path ]]; then continue 2; fi
    done
    entries+=("$entry")
  done
  measure_files "${entries[@]#*:*:}"
  print_stamps "${entries[@]}" | while read -r word size time hash path; do
    if [[ $hash == - ]]; then hash="$size $time"; fi
    printf '%s\n' "${hash%@*} $path"
  done
  printf %s "$row_inherited"
}

# Adds entries of one word to $run_watched. A long list is stamped in a file of its own, which other
# attempts may share, and only a line for it is added to $run_lists.
watch() {
  if (($# <= MAX_IN_CLAIM)); then
    run_watched+=("$@")
    return
  fi
  local name word=${1#*:} first=("${@:1:MAX_HASHED_FILES}") rest=/dev/null
  local draft=$STATE_FOLDER/stamps/draft.${STEP_FOLDER##*/}.$run_slot
  if (($# > MAX_HASHED_FILES)); then
    rest=$run_record.stamps
    run_temporary_files+=("$rest")
    in_batches print_unhashed "${@:MAX_HASHED_FILES+1}" >"$rest" || return
  fi
  measure_files "${first[@]#*:*:}"
  name=$({ printf '%s\0' "${first[@]#*:}" "${run_stats[@]}" "${run_marks[@]}" &&
    command cat "$rest"; } | command sha256sum)
  name=${name:0:32}
  # Only the first attempt that finds these files as they are has to hash them.
  if ! exists "$STATE_FOLDER/stamps/$name"; then
    { print_stamps "${first[@]}" && command cat "$rest"; } >"$draft" || return
    command mv -f "$draft" "$STATE_FOLDER/stamps/$name" || return
  fi
  run_lists+="list ${word%%:*} $name"$'\n' run_has_details=1
}

# Sums up what was last measured: of the inputs, of the named files and of the outputs.
set_digest() {
  local entry word index=0 position=0 read='' named='' wrote=''
  for entry in "${run_watched[@]}"; do
    word=${entry#*:}
    word=${word%%:*}
    if [[ $word != listed ]]; then sum_up "$word" "${entry%%:*}" "$index"; fi
    ((++index))
  done
  if ((${#row_inputs[@]} > 0)); then run_digest=${read:-0}; fi
  if [[ -n $named ]]; then run_digest=${run_digest:-0}.n$named; fi
  # A folder or a link among the outputs can be compared only with its lines.
  if ((${#row_outputs[@]} == 0)) || [[ ${run_listed[*]} != "${row_outputs[*]}" ]]; then return; fi
  for entry in "${run_listed[@]}"; do sum_up wrote $((++position)) $((index++)); done
  run_digest=${run_digest:-0}.w$wrote
}

# sum_up VARIABLE POSITION INDEX: adds a file to a digest, as `digest` in src/files/disk.ts does.
sum_up() {
  local stat=${run_stats[$3]} mark=${run_marks[$3]} term
  if [[ $stat == - ]]; then return; fi
  local time=${stat#* } inode=000000000${mark%:*}
  local terms=("$2" "${stat% *}" "${time%.*}" $((10#${time#*.})))
  if [[ $mark != - ]]; then terms+=($((10#${inode: -9})) $((10#${mark#*:}))); fi
  for term in "${terms[@]}"; do
    (($1 = ($1 * 1000003 + term % 2147483647) % 2147483647))
  done
}
