# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Makes each execution of a script a transaction. The script starts with nothing at its outputs. If
# it succeeds, the old result is deleted. If not, what it wrote loses its final name.
# This file chooses what to move, and set-aside.sh moves it.
# Only for: row_outputs row_keep
#
# The claim says how far an execution got, so that a submit can finish the job after a KILL:
#
#   outputs empty       the script starts with nothing at its outputs
#   outputs kept        the same, but for `keep` paths
#   outputs set-aside   the script did not succeed, and what it wrote has been moved
#
# The submit checked the paths, but links may have changed since. So they are resolved again here,
# and nothing is moved if any of them is unsafe. A "place" is a full path with no link among its
# folders.

KEEPER_MARKS=.flow/.set-aside/.keep

# Runs before each execution. With `fresh: false`, only what --overwrite was given for is moved.
clear_outputs() {
  run_outputs_state=empty run_has_versions=''
  if [[ -n $row_fresh ]]; then
    set_aside before "${row_outputs[@]}"
  elif ((run_retries == 0)); then
    set_aside before "${row_overwrite[@]}"
  fi
}

# Runs after an execution whose script started and did not succeed.
withdraw_outputs() {
  set_aside failed "${row_outputs[@]}" || return
  echo 'outputs set-aside' >>"$run_record.claim"
  if [[ -n $run_version ]]; then
    describe_files "$run_started" "${run_moved[@]}" >"$run_version.made"
  fi
}

# Sets aside the `keep` paths, if they were written by another task, or for another script, other
# values or other inputs. The submit knows of most such changes, but files can change until the
# script starts.
clear_stale_checkpoints() {
  local path key old_key='' stale=() found=() keeper marks=() was_others=''
  local -A was_found=() holds_found=()
  find_task_folder
  # It has the key, and then the files that were there before the task first ran. Those are the user's.
  local file=$run_task_folder/keep.key
  key=$(describe_for_checkpoint | command sha256sum)
  if exists "$file"; then
    {
      IFS= read -rd '' old_key
      while IFS= read -rd '' path; do
        if [[ ! $path -ot $file ]]; then continue; fi
        found+=("$path") was_found[/$path]=1
        while [[ $path == */* ]]; do
          path=${path%/*}
          holds_found[/$path]=1
        done
      done
    } <"$file"
  fi
  find_keeper_marks
  if [[ ${old_key:-$key} != "$key" || -n $was_others ]] || was_edited; then
    for path in "${row_keep[@]}"; do add_stale "${path%/}"; done
    set_aside_without_keep "${stale[@]}" && make_output_folders || return
  elif [[ -n $old_key ]]; then
    write_keeper_marks
    return
  elif ((row_attempt == 1)); then
    for path in "${row_keep[@]}"; do add_found "${path%/}"; done
  fi
  make_task_folder && command rm -f -- "$file" && printf '%s\0' "$key" "${found[@]}" >"$file" &&
    write_keeper_marks
}

# A job of another name, or a run of another name, may have had the same paths. Each path has a mark
# that names its last task. Sets $keeper, the $marks that do not name it yet, and $was_others.
find_keeper_marks() {
  local path mark last
  keeper=$(printf %s "$run_task_folder" | command sha256sum)
  for path in "${row_keep[@]}"; do
    path=${path#"$WORK_FOLDER"/}
    path=${path#./}
    mark=$(printf %s "${path%/}" | command sha256sum)
    mark=$KEEPER_MARKS/${mark:0:32} last=''
    if exists "$mark"; then IFS= read -r last <"$mark"; fi
    if [[ $last == "$keeper" ]]; then continue; fi
    marks+=("$mark")
    if [[ -n $last && -e $path ]]; then
      echo "flow: $path is set aside, since another task or run has used it"
      was_others=1
    fi
  done
}

write_keeper_marks() {
  local mark mode
  if ((${#marks[@]} == 0)); then return 0; fi
  # Those who share the project replace each other's marks, so the folder is never sticky.
  printf -v mode %o $((8#$(exec stat -L -c %a .flow) & ~8#1000))
  command mkdir -p -m "$mode" -- "$KEEPER_MARKS" || return
  for mark in "${marks[@]}"; do
    # A colleague's task must be able to read the mark, whatever this user's umask.
    command rm -f -- "$mark" && (umask 022 && echo "$keeper" >"$mark") || return
  done
}

# The task may write some of the files that it only names, but hardly a script.
describe_for_checkpoint() {
  local path scripts=() row_inherited=''
  for path in "${row_named[@]}" "${row_stamped[@]}"; do
    if [[ $path =~ \.(sh|bash|py|[rR]|[rRq]md|p[lm]|rb|jl|awk|m?js|lua|sql)$ ]]; then scripts+=("$path"); fi
  done
  local row_named=("${scripts[@]}") row_named_starts=() row_stamped=()
  describe_inputs
}

# The submit has judged the files that the task names, up to its own time. $file is as old as the
# checkpoint's beginning.
was_edited() {
  local path written edited=()
  if [[ -n $row_keep_is_stale ]] && ((run_retries == 0)); then return 0; fi
  for path in "${row_named[@]}" "${row_stamped[@]}"; do
    if [[ -z $old_key || $path == *.log || ! -f $path ]]; then continue; fi
    if [[ ! $path -nt $STEP_FOLDER/upstream.tsv || $path -ot $file ]]; then continue; fi
    # A named file that was not there at the first execution is the work of that one.
    if ((run_retries > 0)) && [[ $run_absent_first == *" named:$path "* ]]; then continue; fi
    for written in "${row_written[@]}" "${row_ignored[@]}"; do
      # shellcheck disable=SC2053 # An ignored path may be a pattern.
      if [[ $path/ == "${written%/}"/* || $path == $written ]]; then continue 2; fi
    done
    echo "flow: the \"keep\" paths are set aside, since $path has changed. If the script writes it," \
      'list it in "ignore".'
    edited+=("$path")
  done
  # A file that changes during the next execution too is the script's, or no retry would get further.
  if ((run_retries > 0)); then row_written+=("${edited[@]}"); fi
  ((${#edited[@]} > 0))
}

# Adds a path to $stale, or if it holds a file of the user's, all the rest that it holds.
add_stale() {
  local entries entry
  if [[ -n ${was_found[/$1]} ]]; then return; fi
  if [[ -z ${holds_found[/$1]} || -L $1 ]]; then
    stale+=("$1")
    return
  fi
  list_entries "$1"
  for entry in "${entries[@]}"; do add_stale "$entry"; done
}

add_found() {
  local entries entry
  if [[ -L $1 || ! -d $1 ]]; then
    if [[ -e $1 ]]; then found+=("$1"); fi
    return
  fi
  list_entries "$1"
  for entry in "${entries[@]}"; do add_found "$entry"; done
}

set_aside_without_keep() {
  local row_keep=()
  set_aside before "$@"
}

# Runs just before a success is recorded. From then on a later attempt may start, and the versions
# that it sets aside are not this attempt's to delete.
find_old_versions() {
  local list
  run_old_versions=()
  find_task_folder
  if [[ -n $row_fresh && $run_outputs_state == empty ]] && is_replaced; then
    # The submit that replaced this attempt could not yet tell its successor what this one makes.
    make_task_folder && describe_outputs >"$run_task_folder/replaced.made"
  fi
  run_outputs_state=''
  if [[ -z $run_has_versions ]] && ((row_attempt + run_retries == 1)); then return; fi
  if ! exists "$run_task_folder"; then return; fi
  local entries
  list_entries "$run_task_folder"
  for list in "${entries[@]}"; do
    if [[ $list == *.made && -e ${list%.made}.list ]]; then run_old_versions+=("${list%.made}"); fi
  done
}

describe_outputs() {
  local output pairs=()
  for output in "${row_outputs[@]}"; do
    while [[ $output == ?*/ ]]; do output=${output%/}; done
    pairs+=("$output" "$output")
  done
  describe_files "$run_started" "${pairs[@]}"
}

delete_old_versions() {
  local version
  for version in "${run_old_versions[@]}"; do
    if has_time_to_delete "$version.made"; then delete_made_files "$version"; fi
  done
}

# A job that reaches its limit counts as failed, and the scheduler may then cancel its children. What
# is left here is deleted by the next submit. A slow file system deletes a list this long in a second.
has_time_to_delete() {
  local bytes_a_second=20000 start
  if [[ -z $run_deadline ]] || ! read -rN "$bytes_a_second" start <"$1"; then return 0; fi
  read_clock
  (($(exec wc -c <"$1") / bytes_a_second < run_deadline - ${run_now%.*}))
}

# set_aside KIND PATH...: moves what lies at these paths, but for `keep` paths. Sets $run_version to
# the new version, if there was anything to move.
set_aside() {
  local output folder previous=- present=()
  run_version=''
  for output in "${@:2}"; do
    # With a slash at its end, a link's name would stand for its target.
    while [[ $output == ?*/ ]]; do output=${output%/}; done
    folder=${output%"${output##*/}"}
    # A folder that has just been reopened shows all of its names as the server has them.
    if [[ $folder != "$previous" ]]; then exists_on_server "$output"; fi
    previous=$folder
    if [[ -e $output || -L $output ]]; then present+=("$output"); fi
  done
  if ((${#present[@]} > 0)); then set_aside_present "$1" "${present[@]}"; fi
}

set_aside_present() {
  local output path place work state paths=() places=()
  # $protected says what each place leads to. $kept_through has the places that lead to a kept path.
  local -A protected=() kept=() kept_through=() chosen=()
  resolve_path "$WORK_FOLDER" protect 'the work directory'
  work=$place
  resolve_path "$STATE_FOLDER" protect "flow's state"
  resolve_path .flow :
  state=$place
  for path in "${row_inputs[@]}"; do
    if [[ -e $path ]]; then resolve_path "$path" protect "the input $path"; fi
  done
  for path in "${row_keep[@]}"; do
    if exists "$path" || [[ -L $path ]]; then
      resolve_path "$path" keep_through
      kept["$place/"]=1
    fi
  done

  for output in "${@:2}"; do
    if [[ /$output == */. || /$output == */.. || $output == / ]]; then
      refuse_move 'it does not end in a name'
      return
    fi
    path=.
    if [[ $output == */* ]]; then path=${output%/*}/; fi
    resolve_path "$path" :
    choose_places "$output" "$place/${output##*/}" || return
  done
  drop_nested_places
  if ((${#places[@]} > 0)); then move_aside "$1"; fi
}

# resolve_path PATH CALL...: sets $place to where the path leads. Makes the call for each place on
# the way, links included, since moving any of them would cut the path off.
resolve_path() {
  local rest=$1 name target links=0
  place=$work
  if [[ $rest == /* ]]; then place=''; fi
  while [[ -n $rest ]]; do
    name=${rest%%/*}
    rest=${rest:${#name}+1}
    if [[ $name == .. ]]; then place=${place%/*}; fi
    if [[ -z $name || $name == . || $name == .. ]]; then continue; fi
    place+=/$name
    "${@:2}"
    # Linux follows 40 links at most.
    if [[ -L $place ]] && ((links++ < 40)); then
      IFS= read -rd '' target < <(exec readlink -n -- "$place")
      if [[ $target == /* ]]; then place=''; else place=${place%/*}; fi
      rest=$target/$rest
    fi
  done
}

protect() {
  if [[ -z ${protected["$place"]} ]]; then protected["$place"]=$1; fi
}

keep_through() {
  kept_through["$place"]=1
}

# choose_places PATH PLACE: adds them to $paths and $places. If the place holds a kept path, adds
# all the rest that it holds.
choose_places() {
  local above=$2 entries entry
  while [[ -n $above ]]; do
    if [[ -n ${kept["$above/"]} ]]; then
      run_outputs_state=kept
      return 0
    fi
    above=${above%/*}
  done
  if [[ -z ${kept_through["$2"]} ]]; then
    is_movable "$2" || return
    if [[ -z ${chosen["$2"]} ]]; then paths+=("$1") places+=("$2"); fi
    chosen["$2"]=1
    return 0
  fi
  run_outputs_state=kept
  # A link on the way to a kept path stays, and its target is not the task's to empty.
  if [[ -L $2 ]]; then return 0; fi
  list_entries "$2"
  for entry in "${entries[@]}"; do
    if [[ ${entry##*/} == "$HIDDEN_PREFIX"* ]]; then continue; fi
    choose_places "$1/${entry##*/}" "$entry" || return
  done
}

# An output inside another one goes with that.
drop_nested_places() {
  local index above
  for index in "${!places[@]}"; do
    above=${places[index]}
    while above=${above%/*} && [[ -n $above ]]; do
      if [[ -n ${chosen["$above"]} ]]; then unset -v 'places[index]' 'paths[index]'; fi
    done
  done
}

is_movable() {
  local other holds=${protected["$1"]}
  if [[ $1 == "$state"/* ]]; then holds="flow's state"; fi
  # A second mount can give one folder two places.
  if [[ -z $holds && -d $1 && ! -L $1 ]]; then
    for other in "${!protected[@]}"; do
      if [[ $1 -ef $other ]]; then holds=${protected["$other"]}; fi
    done
  fi
  if [[ -n $holds ]]; then refuse_move "that would move $holds"; fi
}

refuse_move() {
  echo "flow: cannot set aside the output $output: $1" >&2
  return 1
}
