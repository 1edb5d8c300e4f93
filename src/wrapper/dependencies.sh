# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Checks that the tasks which an attempt needs have succeeded. $row_needs is a list of calls of
# require_done, require_shared and unlisted.

# Sets $run_parent_state to the state of the attempt at a record path, or to STATE if given
# "=STATE". Fails if the attempt has left no result, so that the state is only inferred.
upstream_state() {
  if [[ $1 == =* ]]; then
    run_parent_state=${1#=}
    return 0
  fi
  local path=$STATE_FOLDER/steps/$1
  until find_result "$path"; do
    if is_final may_be_withdrawn "$path" && [[ $run_first_line == withdrawn ]]; then
      run_parent_state=cancelled
      return 0
    fi
    # The parent may have ended while this wrapper waited for a submit.
    look_again "$path.done"
    complete_result "$path"
    if find_result "$path"; then return 0; fi
    if read_claim "$path"; then run_parent_state=failed; else run_parent_state=blocked; fi
    result_may_be_late || return 1
    command sleep 1
  done
}

# A parent's wrapper may be killed after its claim has the success, and before it makes the record.
# Status counts that as done, so a child must not go on as if the parent had failed.
complete_result() {
  if [[ $(exec tail -n 1 -- "$1.claim") =~ ^end\ [0-9.]+\ done\  ]]; then : >>"$1.done"; fi
} 2>/dev/null

find_result() {
  run_parent_state='done'
  if exists "$1.done"; then return 0; fi
  for run_parent_state in failed blocked; do
    if [[ -e $1.$run_parent_state ]]; then return 0; fi
  done
  return 1
}

# Succeeds if the path exists, where `exists` has said that it does not. NFS v3 tells a changed
# folder by its time alone, so a client that listed it in the same clock tick in which the file was
# made never sees that file. Changing the time and listing the folder again cures that.
look_again() {
  local folder=.
  if [[ $1 == */* ]]; then folder=${1%/*}/; fi
  command touch -c -- "$folder" && command ls -f -- "$folder"
  [[ -e $1 ]]
} >/dev/null 2>&1

# A shared file system can be slow to show another host's file. Fails if waiting cannot help.
result_may_be_late() {
  # The parent ran on this host, so no cache is involved.
  if [[ $run_first_line == *" $HOSTNAME" ]]; then return 1; fi
  # This attempt has been cancelled or replaced.
  if [[ -e $STEP_FOLDER/cancelled || -e $run_record.claim ]]; then return 1; fi
  ((run_seconds_waited++ < row_latency_wait))
}

# require_done MINIMUM [RECORD_PATH ID VALUES]...: succeeds if at least MINIMUM of these attempts
# are done. Adds their rows to $run_upstream.
require_done() {
  local minimum=$1 left=$((($# - 1) / 3)) succeeded=0 field=0 word id
  shift
  # A loop that shifts three arguments at a time would take quadratic time in a large gather.
  for word; do
    case $((field++ % 3)) in
      0) upstream_state "$word" || run_all_recorded=0 ;;
      1) id=$word ;;
      2)
        run_upstream+=$id$'\t'$run_parent_state$word$'\n'
        if [[ $run_parent_state == 'done' ]]; then ((succeeded++)); else run_all_done=0; fi
        if ((succeeded + --left < minimum)); then return 1; fi
        ;;
    esac
  done
  ((succeeded >= minimum))
}

# require_shared FILE: the same for a call of require_done that many attempts share. The first of
# them saves the rows as FILE.all, FILE.some (enough are done) or FILE.few, for the others to use.
require_shared() {
  local path=$STEP_FOLDER/$1 verdict rows
  for verdict in all some few ''; do
    if [[ -e $path.$verdict ]]; then break; fi
  done
  if [[ -z $verdict ]]; then
    local earlier_rows=$run_upstream earlier_all_done=$run_all_done
    run_upstream='' run_all_done=1 run_all_recorded=1
    # shellcheck source=/dev/null
    if ! . "$path"; then
      verdict=few
    elif ((run_all_done)); then
      verdict=all
    else
      verdict=some
    fi
    if ((run_all_recorded)) && print_upstream >"$run_record.upstream"; then
      command mv -f "$run_record.upstream" "$path.$verdict"
    fi
    run_upstream=$earlier_rows$run_upstream
    run_all_done=$((run_all_done && earlier_all_done))
  elif [[ $row_needs == "require_shared $1" ]]; then
    run_upstream_file=$path.$verdict
  else
    # The first line is the header.
    { read -r rows && IFS= read -rd '' rows; } <"$path.$verdict"
    run_upstream+=$rows
  fi
  if [[ $verdict != all ]]; then run_all_done=0; fi
  [[ $verdict != few ]]
}

# unlisted CALL...: makes one of those calls for a need that only a file implies. Scripts loop over
# $FLOW_UPSTREAM, so it lists only the needs that the pipeline has written.
unlisted() {
  local run_upstream='' run_upstream_file=''
  "$@"
}

dependencies_met() {
  run_upstream_file=$STEP_FOLDER/upstream.tsv run_parents_same=''
  [[ -z $row_needs ]] || check_needs || return
  [[ -z $row_last ]] || check_parents_same
}

check_needs() {
  local follow_up
  run_upstream='' run_upstream_file='' run_all_done=1
  eval "$row_needs" || return 1
  if ((run_all_done)); then return 0; fi
  # A parent that failed may yet be retried, unless the follow-ups that decide that have run.
  for follow_up in "${row_follow_ups[@]}"; do
    upstream_state "$follow_up"
    if [[ $run_parent_state != 'done' ]]; then return 1; fi
  done
}

print_upstream() {
  printf '%s\n%s' "$row_columns" "$run_upstream"
}

# Writes the file that becomes $FLOW_UPSTREAM, unless the attempt can use one that is shared.
write_upstream_file() {
  if [[ -n $run_upstream_file ]]; then return 0; fi
  run_upstream_file=$run_record.upstream
  run_temporary_files+=("$run_upstream_file")
  print_upstream >"$run_upstream_file"
}
