# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Removes a task's old outputs, for `fresh: true`.
#
# flow checked these paths when the pipeline was submitted, but links may have changed since. So the
# paths are resolved again here, and nothing is removed if any of them is unsafe. A "place" is a
# full path with no link among its folders.

remove_old_outputs() {
  local output path place work state start targets=() old_outputs=()
  for output in "${row_outputs[@]}"; do
    # With a slash at its end, a link's name would stand for its target.
    while [[ $output == ?*/ ]]; do output=${output%/}; done
    if exists "$output" || [[ -L $output ]]; then old_outputs+=("$output"); fi
  done
  if ((${#old_outputs[@]} == 0)); then return 0; fi

  # $protected says what each place leads to. $kept_through has the places that lead to a kept path.
  local -A protected=() kept=() kept_through=()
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

  for output in "${old_outputs[@]}"; do
    if [[ /$output == */. || /$output == */.. || $output == / ]]; then
      refuse_removal 'it does not end in a name'
      return
    fi
    path=.
    if [[ $output == */* ]]; then path=${output%/*}/; fi
    resolve_path "$path" :
    choose_targets "$place/${output##*/}" || return
  done
  # A command line has room for a thousand paths.
  for ((start = 0; start < ${#targets[@]}; start += 1000)); do
    command rm -rf -- "${targets[@]:start:1000}" || return
  done
}

# resolve_path PATH CALL...: sets $place to where the path leads. Makes the call for each place on
# the way, links included, since removing any of them would cut the path off.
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

# Adds a place to $targets, or if it holds a kept path, all the rest that it holds.
choose_targets() {
  local above=$1 entries entry
  while [[ -n $above ]]; do
    if [[ -n ${kept["$above/"]} ]]; then return 0; fi
    above=${above%/*}
  done
  if [[ -z ${kept_through["$1"]} ]]; then
    is_removable "$1" && targets+=("$1")
    return
  fi
  # A link on the way to a kept path stays, and its target is not the task's to empty.
  if [[ -L $1 ]]; then return 0; fi
  set +f
  entries=("$1"/* "$1"/.[!.]* "$1"/..?*)
  set -f
  for entry in "${entries[@]}"; do
    if [[ -e $entry || -L $entry ]]; then choose_targets "$entry" || return; fi
  done
}

is_removable() {
  local other holds=${protected["$1"]}
  if [[ $1 == "$state"/* ]]; then holds="flow's state"; fi
  # A second mount can give one folder two places.
  if [[ -z $holds && -d $1 && ! -L $1 ]]; then
    for other in "${!protected[@]}"; do
      if [[ $1 -ef $other ]]; then holds=${protected["$other"]}; fi
    done
  fi
  if [[ -n $holds ]]; then refuse_removal "that would remove $holds"; fi
}

refuse_removal() {
  echo "flow: \"fresh\" cannot remove the output $output: $1" >&2
  return 1
}
