# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Stops a rerun early. A task compares its outputs with those of its last success, and a child is
# spared if all that it reads came out the same. src/rerun/early-stop.ts chooses these tasks.
# Only for: row_last row_temp_hashed row_complete
#
# $row_last is the record path of the task's last success, and $row_last_key names its result.
# An attempt may leave two files beside its claim:
#
#   SLOT.result   $row_last_key, and then a line for each path that differs from that result
#   SLOT.hashes   `wrote` lines that the claim lacks: hashes of large temp files, and empty folders

# Hashing is left out if it could not end within the time limit at this many bytes a second.
HASH_SPEED=50000000

# The child's side

# same_result RECORD_PATH KEY [PATH...]: succeeds if this attempt of a parent is done, and its result
# is the one that KEY names. With paths, only those need be the same.
same_result() {
  local record=$STATE_FOLDER/steps/$1 text='' path
  exists "$record.done" && exists "$record.result" || return
  IFS= read -rd '' text <"$record.result"
  if [[ $text == "$2"$'\n' ]]; then return 0; fi
  if [[ $text != "$2"$'\n'* ]] || (($# == 2)); then return 1; fi
  for path in "${@:3}"; do
    encode_path "$path"
    if [[ $text == *$'\n'"$run_encoded"/* ]]; then return 1; fi
    while :; do
      if [[ $text == *$'\n'"$run_encoded"$'\n'* ]]; then return 1; fi
      if [[ $run_encoded != */* ]]; then break; fi
      run_encoded=${run_encoded%/*}
    done
  done
}

# Sets $run_parents_same. Fails if the task must run, and cannot until a deleted file is made again.
# The attempt then counts as blocked, and a follow-up job submits the task with that file's maker.
check_parents_same() {
  if [[ -n $row_same ]] && find_last_claim && eval "$row_same"; then run_parents_same=1; fi
  [[ -n $run_parents_same || -z $row_lacks_files ]]
}

# Records the attempt as done without running it, and fails if the task must run. The attempt takes
# over the stamps of the last success, and its claim's name says that it had no execution.
spare_attempt() {
  if [[ -z $run_parents_same ]]; then return 1; fi
  local last=$STATE_FOLDER/steps/$row_last tags=${run_last_claim##*.claim} copy
  if [[ -n $tags ]]; then tags=${tags#.*.}; fi
  copy=$run_record.claim.0.${tags:-0}
  if [[ -e $last.hashes ]]; then command cp -- "$last.hashes" "$run_record.hashes"; fi
  if ! { echo "$row_last_key" >"$run_record.result" && command cp -- "$run_last_claim" "$copy" &&
    : >"$run_record.done"; }; then
    command rm -f -- "$run_record.result" "$run_record.hashes" "$copy"
    return 1
  fi
  command rm -f -- "$run_record.claim"
  return 0
}

# Sets $run_last_claim. Fails if the claim has been deleted.
find_last_claim() {
  local last=$STATE_FOLDER/steps/$row_last claims
  reopen "${last%/*}"
  set +f
  claims=("$last".claim*)
  set -f
  run_last_claim=''
  if ((${#claims[@]} > 0)); then run_last_claim=${claims[${#claims[@]} - 1]}; fi
  [[ -f $run_last_claim ]]
}

# The parent's side

# Runs after a script that succeeded, before its outputs are stamped. Whatever fails here leaves no
# SLOT.result, and then the children run.
note_result() {
  local output path index bytes=0 changed='' notes='' is_remake=''
  local files=() owners=() stats=() hashes=() empty_folders=()
  local -A made=()
  run_links=()
  for output in "${row_outputs[@]}"; do
    run_listed=()
    list_outputs "$output"
    for path in "${run_listed[@]}"; do files+=("$path") owners+=("$output"); done
    if [[ -n $row_complete ]]; then add_empty_folders "${output%/}"; fi
  done
  measure_files "${files[@]}"
  stats=("${run_stats[@]}")
  if [[ -n $row_temp_hashed ]]; then hash_temp_files; fi
  for path in "${empty_folders[@]}"; do notes+=$(print_path 'wrote 0 0 folder' "$path")$'\n'; done
  if [[ -n $notes ]]; then printf %s "$notes" >"$run_record.hashes"; fi

  if [[ -z $row_last ]] || ! find_last_claim; then return; fi
  if [[ -n $run_parents_same ]] && read_the_same; then is_remake=1; fi
  if [[ -z $is_remake$row_complete ]]; then return; fi
  compare_outputs
  if [[ -z $changed || -n $row_complete ]]; then
    printf '%s\n%s' "$row_last_key" "$changed" >"$run_record.result.new" &&
      command mv -f -- "$run_record.result.new" "$run_record.result"
  fi
} >/dev/null 2>&1

add_empty_folders() {
  if [[ -d $1 && ! -L $1 ]]; then
    local folder=$1
    list_folder "$1" look_into_entries
  fi
}

look_into_entries() {
  local entry
  if (($# == 0)); then empty_folders+=("$folder"); fi
  for entry; do add_empty_folders "$entry"; done
}

# A temp file is gone by the time that it is made again, and its claim has no hash if it is large.
hash_temp_files() {
  local temp wanted=() is_many=$((${#files[@]} > MAX_HASHED_FILES))
  for index in "${!files[@]}"; do
    if [[ ${stats[index]} == - ]] || ((${stats[index]% *} <= MAX_HASHED_FILE && !is_many)); then
      continue
    fi
    for temp in "${row_temp_hashed[@]}"; do
      if [[ ${files[index]}/ == "$temp"/* ]]; then wanted+=("$index") && break; fi
    done
  done
  hash_outputs "${wanted[@]}"
  for index in "${wanted[@]}"; do
    encode_path "${files[index]}"
    notes+="wrote ${stats[index]} ${hashes[index]:--} $run_encoded"$'\n'
  done
}

# hash_outputs INDEX...: sets these entries of $hashes, as far as the time limit allows.
hash_outputs() {
  local index paths=() indexes=() start next
  for index; do
    if [[ -n ${hashes[index]} || ! -f ${files[index]} ]]; then continue; fi
    if has_time_to_hash "${stats[index]% *}"; then paths+=("${files[index]}") indexes+=("$index"); fi
  done
  for ((start = 0; start < ${#paths[@]}; start += PATHS_IN_CALL)); do
    hash_files "${paths[@]:start:PATHS_IN_CALL}"
    for next in "${!run_hashes[@]}"; do hashes[indexes[start + next]]="${run_hashes[next]}"; done
  done
}

# Counts these bytes as hashed, if there is time for them.
has_time_to_hash() {
  if [[ -n $run_deadline ]] && (((bytes + $1) / HASH_SPEED >= run_deadline - ${run_now%.*})); then
    return 1
  fi
  bytes=$((bytes + $1))
}

# Whether the script found its inputs as the last success did. They may have changed since the submit.
read_the_same() {
  local line name unmatched=0
  local -A before=()
  while IFS= read -r line; do
    if [[ $line == start\ * ]]; then before=() unmatched=0; fi
    if ! name_of_read "$line" || [[ -n ${before[$name]} ]]; then continue; fi
    before[$name]=1
    # A named file has a line only if it is newer than the submit, which has compared it.
    if [[ $name != named\ * ]]; then ((++unmatched)); fi
  done <"$run_last_claim"
  while IFS= read -r line; do
    if ! name_of_read "$line" || [[ ${before[$name]} == seen ]]; then continue; fi
    if [[ -z ${before[$name]} ]]; then return 1; fi
    before[$name]=seen
    if [[ $name != named\ * ]]; then ((unmatched--)); fi
  done <"$run_record.claim"
  ((unmatched == 0))
}

# Sets $name to a claim's line about something that was read, without the time if it has a hash.
name_of_read() {
  case ${1%% *} in
    read | listed | named) ;;
    list) name=$1 && return ;;
    *) return 1 ;;
  esac
  name=${1#* * * }
  local hash=${name%% *}
  if [[ $hash == - ]]; then name=$1; else name="${1%% *} ${hash%@*} ${name#* }"; fi
}

# Adds to $changed a line for each path that differs from the last success's.
compare_outputs() {
  local line key same_size=() last=$STATE_FOLDER/steps/$row_last
  local -A old_places=()
  while IFS= read -r line; do
    if [[ $line != wrote\ * ]]; then continue; fi
    key=${line#* * * * }
    line=${line%" $key"}
    made[/$key]=${line#wrote }
  done < <(command cat -- "$run_last_claim" "$last.hashes")

  for index in "${!files[@]}"; do
    encode_path "${files[index]}"
    if [[ ${made[/$run_encoded]%% *} == "${stats[index]% *}" ]]; then same_size+=("$index"); fi
  done
  hash_outputs "${same_size[@]}"
  for index in "${!files[@]}"; do
    encode_path "${files[index]}"
    if ! is_as_before; then changed+=$run_encoded$'\n'; fi
    made[/$run_encoded]=''
  done
  for path in "${run_links[@]}"; do
    encode_path "$path"
    # What a link leads to can be trusted only if the task read the same as before.
    if [[ -z $is_remake || $(print_links "$path") != "wrote ${made[/$run_encoded]} $run_encoded" ]]; then
      changed+=$run_encoded$'\n'
    fi
    made[/$run_encoded]=''
  done
  for path in "${empty_folders[@]}"; do
    encode_path "$path"
    if [[ ${made[/$run_encoded]} != *\ folder ]]; then changed+=$run_encoded$'\n'; fi
    made[/$run_encoded]=''
  done
  for key in "${!made[@]}"; do
    if [[ -n ${made[$key]} ]]; then changed+=${key#/}$'\n'; fi
  done
}

# Whether file $index has the bytes that it had. If so it gets its old time back too, since its
# readers have stamped it with that.
is_as_before() {
  local old=${made[/$run_encoded]} path=${files[index]} hash=${hashes[index]:--}
  local old_stat=${old% *} old_hash=${old##* }
  old_hash=${old_hash%@*}
  if [[ -z $old || $hash == - ]]; then return 1; fi
  if [[ $old_hash == - ]]; then hash_old_version || return; fi
  if [[ $hash != "$old_hash" ]]; then return 1; fi
  if [[ ${stats[index]} == "$old_stat" ]]; then return 0; fi
  # A file with a second name may be the user's own.
  [[ $(exec stat -c %h -- "$path") == 1 ]] && command touch -m -d "@${old_stat#* }" -- "$path" || return
  # An output with an old time would otherwise be taken for one that the script only moved there.
  print_path retimed "$path" >>"$run_record.claim"
}

# Sets $old_hash from the file that was set aside, if that is as the last success left it.
hash_old_version() {
  local output=${owners[index]%/}
  if [[ -z ${old_places[/$output]} ]]; then
    old_places[/$output]=-
    if find_last_result "$output"; then old_places[/$output]=$run_last_result; fi
  fi
  local place=${old_places[/$output]}${path#"$output"}
  if [[ ${old_places[/$output]} == - ]]; then return 1; fi
  measure_files "$place"
  [[ ${run_stats[0]} == "$old_stat" ]] && has_time_to_hash "${old_stat% *}" || return
  hash_files "$place"
  old_hash=${run_hashes[0]}
}

# Sets $run_encoded to a path as the lines of a claim have it.
encode_path() {
  run_encoded=${1//\\/\\\\}
  run_encoded=${run_encoded//$'\n'/\\n}
}
