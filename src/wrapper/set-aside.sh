# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Moves files out of a task's way by renaming them, and deletes those that the task made itself.
# Only for: row_outputs row_keep
#
# Each move makes a "version", such as .flow/.set-aside/RUN/TASK/failed-2. src/files/set-aside.ts
# describes the layout, and reads it. A version's list is written before anything is moved, so a
# kill at any point leaves each file either where it was, or where the list says.

HIDDEN_PREFIX=.flow-set-aside
# A command line has room for this many paths.
MOVED_IN_CALL=500

# Sets $run_task_folder. `folderName` in src/files/set-aside.ts is its twin.
find_task_folder() {
  local name=${row_id//\//%2F}
  if ((${#name} > 200)); then
    name=$(printf %s "$row_id" | command sha256sum)
    name=${name:0:32}
  fi
  run_task_folder=.flow/.set-aside/${STATE_FOLDER##*/}/$name
}

# The folders are shared as the state is, whatever this user's umask.
make_task_folder() {
  local modes top=.flow/.set-aside
  if reopen "$run_task_folder"; then return 0; fi
  command mkdir -p -- "$STATE_FOLDER" || return
  mapfile -t modes < <(exec stat -L -c %a -- .flow "$STATE_FOLDER")
  if ! reopen "$top"; then
    command mkdir -p -m "${modes[0]}" -- "$top" || return
    echo '*' 2>/dev/null >"$top/.gitignore"
  fi
  command mkdir -p -m "${modes[1]}" -- "${run_task_folder%/*}" "$run_task_folder"
}

# Sets $entries to the paths in a folder.
list_entries() {
  local GLOBIGNORE='' entry
  entries=()
  shopt -u dotglob nocaseglob
  set +f
  for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
    if [[ -e $entry || -L $entry ]]; then entries+=("$entry"); fi
  done
  set -f
}

# move_aside KIND: moves $places, which the pipeline calls $paths, into a new version. Sets
# $run_version, and $run_moved to each path and its new location.
move_aside() {
  local index name version repeat=1 folders=() locations=() is_private=''
  find_task_folder
  make_task_folder || return
  name=$1-$((row_attempt + run_retries))
  version=$run_task_folder/$name
  while [[ -e $version.list || -e $version ]]; do version=$run_task_folder/$name.$((++repeat)); done
  run_moved=()
  if ! { : >"$version.list" && choose_locations && write_intent "$1"; }; then
    command rm -f -- "$version.list" "$version.made"
    return 1
  fi
  run_version=$version run_has_versions=1
  if [[ -n $is_private ]]; then command mkdir -m 700 -- "$version" || return; fi
  command mkdir -p -- "${folders[@]}" || return
  for index in "${!places[@]}"; do
    rename_place "${places[index]}" "${locations[index]}" || return
  done
}

# Sets $locations, the $folders that must be made for them, and $is_private.
choose_locations() {
  local index place parent hidden=$HIDDEN_PREFIX.${version##*/}.$BASHPID$RANDOM$RANDOM
  local -A folder_for=()
  for index in "${!places[@]}"; do
    place=${places[index]}
    parent=${place%/*}/
    if [[ -z ${folder_for["$parent"]} ]]; then
      if ! can_rename_from "$parent"; then
        folder_for["$parent"]=${parent#"$work"/}$hidden
      elif [[ $parent == "$work"/* ]]; then
        folder_for["$parent"]=$version${parent#"$work"}
      else
        folder_for["$parent"]=$version/_$parent
      fi
      folders+=("${folder_for["$parent"]}")
    fi
    locations[index]=${folder_for["$parent"]%/}/${place##*/}
    run_moved+=("${paths[index]}" "${locations[index]}")
  done
}

# mv would copy a file that it cannot rename. A hard link fails in the same cases: another file
# system, another mount of the same one, or another project's quota.
can_rename_from() {
  local probe=$1$hidden.probe
  command ln -- "$version.list" "$probe" 2>/dev/null || return
  command rm -f -- "$probe"
  if is_less_open_than_state "${1%/}"; then is_private=1; fi
}

# A file may be kept private only by the folders above it, which it is about to leave.
is_less_open_than_state() {
  local folder=$1 folders=() mode group state_mode state_group
  while [[ $work/ != "$folder"/* ]]; do
    folders+=("$folder")
    folder=${folder%/*}
  done
  if ((${#folders[@]} == 0)); then return 1; fi
  {
    read -r state_mode state_group
    while read -r mode group; do
      if ((8#$mode & 1)); then continue; fi
      # Others cannot enter this folder. The state is as closed if it admits only the same group.
      if ((8#$state_mode & 1 || !(8#$mode & 8#10) || group != state_group)); then return 0; fi
    done
  } < <(exec stat -c '%a %g' -- "$run_task_folder" "${folders[@]}")
  return 1
}

# The submit has listed the files that the task's last result consists of.
write_intent() {
  local replaced=$run_task_folder/replaced.made
  if [[ $1 == before ]]; then
    {
      if [[ -n $row_made_file ]]; then command cat -- "$STEP_FOLDER/$row_made_file"; fi
      if ((${#row_made[@]} > 0)); then printf '%s\0' "${row_made[@]}"; fi
      if [[ -e $replaced ]]; then command cat -- "$replaced" && command rm -f -- "$replaced"; fi
    } >"$version.made" || return
  fi
  printf '%s\0' "${run_moved[@]}" >"$version.list"
}

rename_place() {
  if [[ -e $2 || -L $2 ]]; then
    echo "flow: cannot set aside $1: $2 exists" >&2
    return 1
  fi
  if [[ -L $1 || ! -d $1 || -w $1 ]]; then
    command mv -T -- "$1" "$2"
    return
  fi
  # A folder's ".." changes when it is moved, so it must be writable for that moment.
  command chmod u+w -- "$1" || return
  if ! command mv -T -- "$1" "$2"; then
    command chmod u-w -- "$1"
    return 1
  fi
  command chmod u-w -- "$2"
}

# describe_files SINCE [PATH LOCATION]...: prints an entry for all that is at or below each
# location. SINCE is when the attempt started.
describe_files() {
  local since=$1 paths=() locations=() files=() next entry entries location links stamp seconds
  local -A path_at=()
  shift
  while (($# > 0)); do
    paths+=("$1") locations+=("$2")
    shift 2
  done
  for ((next = 0; next < ${#locations[@]}; next++)); do
    if [[ -L ${locations[next]} || ! -d ${locations[next]} ]]; then
      files+=("${locations[next]}")
      path_at[/${locations[next]}]=${paths[next]}
      continue
    fi
    printf 'folder - %s\0' "${paths[next]}"
    list_entries "${locations[next]}"
    for entry in "${entries[@]}"; do
      paths+=("${paths[next]}/${entry##*/}") locations+=("$entry")
    done
  done
  while IFS= read -rd '' entry; do
    stamp=${entry%%/*}
    links=${stamp%% *} stamp=${stamp#* }
    seconds=${stamp#* } location=${entry#*/}
    # A script may move a file here from elsewhere, and then this is its only copy.
    if ((${seconds%.*} < since - 1 && links == 1)) && [[ ! -L $location ]]; then stamp="=$stamp"; fi
    printf '%s %s\0' "$stamp" "${path_at[/$location]}"
  done < <(in_calls stat '--printf=%h %s %.9Y/%n\0' "${files[@]}" 2>/dev/null)
}

# in_calls PROGRAM OPTION PATH...: runs the program on the paths, some hundreds at a time.
in_calls() {
  local path some=()
  for path in "${@:3}"; do
    some+=("$path")
    if ((${#some[@]} < MOVED_IN_CALL)); then continue; fi
    LC_ALL=C command "$1" "$2" -- "${some[@]}" </dev/null
    some=()
  done
  if ((${#some[@]} > 0)); then LC_ALL=C command "$1" "$2" -- "${some[@]}" </dev/null; fi
}

# Deletes the files of a version that its ".made" names, if they have not changed since.
delete_made_files() {
  local path location entry files=() folders=() unchanged=() locations=() twins=() stamp
  local small=() run_hashes=() index=0
  local -A location_of=() inside=() stamps=() waiting=() hashes=() new_names=()
  while IFS= read -rd '' path && IFS= read -rd '' location; do
    location_of[/$path]=$location
    locations+=("$location")
  done <"$1.list"
  while IFS= read -rd '' entry; do
    path=${entry#* * }
    location=${location_of[/$path]}
    if [[ -z $location && $path == */* && -n ${inside[/${path%/*}]} ]]; then
      location=${inside[/${path%/*}]}/${path##*/}
      if [[ $entry != folder* ]] && ! has_successor "$path"; then continue; fi
    fi
    if [[ -z $location ]]; then continue; fi
    if [[ $entry == hash* ]]; then
      hashes[/$location]=${entry:5:32}
    elif [[ $entry == =* ]]; then
      twins+=("$path")
      stamp=${entry%" $path"}
      waiting[/$path]=$location stamps[/$location]=${stamp#=}
    elif [[ $entry != folder* ]]; then
      files+=("$location")
      stamps[/$location]=${entry%" $path"}
    elif [[ -d $location && ! -L $location ]]; then
      # Only a real folder is entered, so nothing is ever deleted through a link.
      inside[/$path]=$location
      folders+=("$location")
      if [[ ! -w $location ]]; then command chmod u+w -- "$location"; fi
    fi
  done <"$1.made"
  while IFS= read -rd '' entry; do
    location=${waiting[/${entry#*/}]}
    if is_same_stamp "${entry%%/*}" "${stamps[/$location]}"; then files+=("$location"); fi
  done < <(in_calls stat '--printf=%s %.9Y/%n\0' "${twins[@]}" 2>/dev/null)
  while IFS= read -rd '' entry; do
    location=${entry#*/}
    if ! is_same_stamp "${entry%%/*}" "${stamps[/$location]}"; then continue; fi
    if [[ -n ${hashes[/$location]} ]]; then small+=("$location"); else unchanged+=("$location"); fi
  done < <(in_calls stat '--printf=%s %.9Y/%n\0' "${files[@]}" 2>/dev/null)
  in_batches add_hashes "${small[@]}"
  for location in "${small[@]}"; do
    if [[ ${run_hashes[index++]} == "${hashes[/$location]}" ]]; then unchanged+=("$location"); fi
  done
  in_calls rm -f "${unchanged[@]}"
  remove_empty_folders "$1"
}

# Succeeds if the new result has a file of this name, but for its numbers. Any other file of an output
# folder may be one that the user saved there while the task ran.
has_successor() {
  if [[ -e $1 || -L $1 ]]; then return 0; fi
  if ((${#new_names[@]} == 0)); then
    local new run_listed=() run_links=()
    list_outputs "${row_outputs[@]}"
    for new in '' "${run_listed[@]}" "${run_links[@]}"; do new_names[/${new//[0-9]/}]=1; done
  fi
  [[ -n ${new_names[/${1//[0-9]/}]} ]]
}

# Some versions of stat pass a time through a float, which changes its last three digits.
is_same_stamp() {
  if [[ $1 == "$2" ]]; then return 0; fi
  if [[ ${1%.*} != "${2%.*}" ]]; then return 1; fi
  local apart=$((10#${1#*.} - 10#${2#*.}))
  ((apart >= -250 && apart <= 250))
}

# Removes those of $folders that are empty, and what was made to hold $locations.
remove_empty_folders() {
  local empty=() index location folder lists=("$1.made" "$1.list")
  for ((index = ${#folders[@]} - 1; index >= 0; index--)); do empty+=("${folders[index]}"); done
  for location in "${locations[@]}"; do
    if [[ -d $location && ! -L $location ]]; then empty+=("$location"); fi
    folder=${location%/*}
    empty+=("$folder")
    while [[ $folder == "$1"/* ]]; do
      folder=${folder%/*}
      empty+=("$folder")
    done
  done
  in_calls rmdir --ignore-fail-on-non-empty "${empty[@]}" 2>/dev/null
  for location in "${locations[@]}"; do
    if [[ -e $location || -L $location ]]; then
      echo "flow: $location is kept, since the task may not have made all of it as it is" >&2
      lists=("$1.made")
    fi
  done
  command rm -f -- "${lists[@]}"
  command rmdir -- "${1%/*}" 2>/dev/null
}

# Sets $run_last_result to where the last good version of an output is. Fails if there is none, or
# if it is not wholly what the task made.
find_last_result() {
  local output=$1 entries list path location newest=''
  while [[ $output == ?*/ ]]; do output=${output%/}; done
  find_task_folder
  list_entries "$run_task_folder"
  for list in "${entries[@]}"; do
    if [[ ${list##*/} != before-*.list || ! -s ${list%.list}.made || $newest -nt $list ]]; then
      continue
    fi
    while IFS= read -rd '' path && IFS= read -rd '' location; do
      if [[ $path == "$output" ]]; then newest=$list run_last_result=$location; fi
    done <"$list"
  done
  [[ -n $newest && (-e $run_last_result || -L $run_last_result) ]] || return
  local entry
  local -A is_made=()
  while IFS= read -rd '' entry; do is_made[/${entry#=}]=1; done <"${newest%.list}.made"
  while IFS= read -rd '' entry; do
    if [[ -z ${is_made[/$entry]} ]]; then return 1; fi
  done < <(describe_files 0 "$output" "$run_last_result")
}
