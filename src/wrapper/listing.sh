# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Lists, measures and hashes files for stamps.sh, as src/files/disk.ts does on the submitting host.
# Only for: row_inputs row_input_patterns row_outputs row_named row_stamped row_keep row_last row_complete

# Hashing has limits, so that a folder of many small files does not delay its task for long.
MAX_HASHED_TOTAL=268435456
# A command line has room for this many paths.
PATHS_IN_CALL=1000

# Adds the files among these paths and below them to $run_listed. It follows links.
list_inputs() {
  local path folder
  for path; do
    if [[ -f $path ]]; then
      run_listed+=("$path")
      # On NFS only opening a file is sure to show its current size.
      true <"$path"
      continue
    elif [[ ! -d $path ]]; then
      if [[ -e $path ]]; then run_listed+=("$path"); fi
      continue
    fi
    case /${path%/} in */.git | */.flow | */__pycache__) continue ;; esac
    if [[ ${path##*/} == .flow-* ]] || ((${#run_listed[@]} > MAX_LISTED)); then continue; fi
    # A link to a folder above it would make the list endless. An ignored folder may be huge.
    for folder in "${run_folders_above[@]}" "${row_ignored[@]}"; do
      if [[ $path -ef $folder ]]; then continue 2; fi
    done
    run_folders_above+=("$path")
    list_folder "${path%/}" list_inputs
    unset "run_folders_above[${#run_folders_above[@]} - 1]"
  done
} 2>/dev/null

# Adds the files among these paths and below them to $run_listed, and the links to $run_links.
list_outputs() {
  local path
  for path; do
    path=${path%/}
    if [[ -L $path ]]; then
      run_links+=("$path")
    elif [[ ! -d $path ]]; then
      run_listed+=("$path")
    elif [[ ${path##*/} != .flow && ${path##*/} != .flow-* ]]; then
      list_folder "$path" list_outputs
    fi
  done
}

# list_folder FOLDER FUNCTION: calls the function with all that the folder holds.
list_folder() {
  local paths
  unset -v GLOBIGNORE
  shopt -s nullglob dotglob
  set +f
  paths=("$1"/*)
  set -f
  "$2" "${paths[@]}"
}

# Sets the array $run_stats to "SIZE TIME" for each path, or to "-" for one that has just gone. Sets
# $run_marks to each small file's mark, which src/store/stamps.ts explains, and to "-" for the rest.
measure_files() {
  run_stats=() run_marks=()
  in_batches add_stats "$@"
}

# in_batches FUNCTION WORD...: calls the function for a part of the words at a time. Taking parts
# by their positions would make bash go through all the words for each part.
in_batches() {
  if (($# == 1)); then return 0; fi
  if (($# <= PATHS_IN_CALL)); then
    "$@"
    return
  fi
  local call=$1 word batch=()
  shift
  for word; do
    batch+=("$word")
    if ((${#batch[@]} < PATHS_IN_CALL)); then continue; fi
    "$call" "${batch[@]}"
    batch=()
  done
  if ((${#batch[@]} > 0)); then "$call" "${batch[@]}"; fi
}

add_stats() {
  local text IFS=$'\n'
  if ask_runner measure "$@"; then
    note_stats "${run_answers[@]}"
  elif text=$(LC_ALL=C exec stat -L --printf '%s %.9Y %i:%.9Z\n' -- "${@/#-/./-}" 2>/dev/null </dev/null); then
    # shellcheck disable=SC2086 # The text is meant to be split into lines.
    note_stats $text
  elif (($# == 1)); then
    run_stats+=(-) run_marks+=(-)
  else
    # The lines cannot be matched with the paths, so each half is tried alone.
    add_stats "${@:1:$#/2}"
    add_stats "${@:$#/2+1}"
  fi
}

# Takes lines of "SIZE TIME INODE:CTIME", with nine decimals in each time.
note_stats() {
  local line mark
  for line; do
    mark=${line##* }
    mark=${mark%??????}
    if ((${line%% *} > MAX_HASHED_FILE)); then mark=-; fi
    run_stats+=("${line% *}") run_marks+=("${mark/./}")
  done
}

# Sets the array $run_hashes to the start of each file's SHA-256, or to "-" where that fails.
hash_files() {
  run_hashes=()
  if (($# > 0)); then add_hashes "$@"; fi
}

add_hashes() {
  local text line IFS=$'\n'
  if ask_runner hash "$@"; then
    run_hashes+=("${run_answers[@]}")
  elif text=$(LC_ALL=C exec sha256sum -- "${@/#-/./-}" 2>/dev/null </dev/null); then
    for line in $text; do
      line=${line#\\}
      run_hashes+=("${line:0:32}")
    done
  elif (($# == 1)); then
    run_hashes+=(-)
  else
    add_hashes "${@:1:$#/2}"
    add_hashes "${@:$#/2+1}"
  fi
}

# Prints a line of src/store/stamps.ts for each POSITION:WORD:PATH. They must be the files that
# were last measured.
print_stamps() {
  local start=0 hashed_bytes=0
  in_batches print_some_stamps "$@"
}

print_some_stamps() {
  local entry path size index=0 next=0 hash hashes=() small=()
  local stats=("${run_stats[@]:start:$#}") marks=("${run_marks[@]:start:$#}")
  ((start += $#))
  for entry; do
    path=${entry#*:*:} size=${stats[index++]% *} hash=-
    if [[ -d $path ]]; then
      hash=folder
    elif [[ $size != - && -f $path && -r $path ]] && ((size <= MAX_HASHED_FILE)) &&
      (((hashed_bytes += size) <= MAX_HASHED_TOTAL)); then
      small+=("$path") hash=''
    fi
    hashes+=("$hash")
  done
  hash_files "${small[@]}"
  index=0
  for entry; do
    entry=${entry#*:}
    hash=${hashes[index]:-${run_hashes[next++]}}
    if [[ -z ${hashes[index]} && $hash != - ]]; then hash+=@${marks[index]}; fi
    size=${stats[index++]}
    if [[ $size != - ]]; then print_path "${entry%%:*} $size $hash" "${entry#*:}"; fi
  done
}

# Prints the lines of entries that have one word, with no hashes. Where it can, `stat` writes the
# lines itself, since bash would take minutes for a very long list.
print_unhashed() {
  local word=${1#*:} path plain=() others=() MAX_HASHED_FILE=-1
  word=${word%%:*}
  for path in "${@#*:*:}"; do
    if [[ $path == *[$'\n\\']* || $path == - || $word == read && -d $path ]]; then
      others+=("0:$word:$path")
    else
      plain+=("$path")
    fi
  done
  LC_ALL=C command stat -L --printf "$word %s %.9Y - %n\n" -- "${plain[@]}" 2>/dev/null </dev/null
  measure_files "${others[@]#*:*:}"
  print_stamps "${others[@]}"
}

# Prints the line of each output that is a link, which says where it points.
print_links() {
  local path target
  for path; do
    target=$(exec readlink -- "$path" </dev/null)
    print_path "wrote 0 0.000000000 link:${target//[^A-Za-z0-9.\/-]/_}" "$path"
  done
}

print_path() {
  local path=${2//\\/\\\\}
  printf '%s %s\n' "$1" "${path//$'\n'/\\n}"
}
