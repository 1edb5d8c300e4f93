# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Works out the named inputs that depend on what is on disk, or on which parents are done, when the
# task starts. $row_named_files is a list of calls of the functions below, such as:
#
#   { add_matches 'extra/*.fq'; has_files; } || { add_files raw.fq; has_files; }; name_array reads

# Sets $run_named_vars to NAME=PATH words, and $run_named_lists to bash that defines the arrays.
resolve_named_files() {
  local -A done_ids=()
  local files=() id state rest
  if [[ $row_named_files == *add_if_done* ]]; then
    while IFS=$'\t' read -r id state rest; do
      if [[ $state == 'done' ]]; then done_ids["$id"]=1; fi
    done <"$run_upstream_file" || return
  fi
  eval "$row_named_files" || return
  # An argument holds 128 KiB at most.
  if ((${#run_named_lists} > 8000)); then
    run_temporary_files+=("$run_record.names")
    printf '%s\n' "$run_named_lists" >"$run_record.names" || return
    printf -v run_named_lists '. %q || exit; ' "$FULL_PATH_PREFIX$run_record.names"
  fi
}

add_files() {
  files+=("$@")
}

add_matches() {
  match_pattern "$1"
  files+=("${run_matches[@]}")
}

# add_if_done ID CALL...: makes the call only if the parent with that id is done.
add_if_done() {
  if [[ -n ${done_ids["$1"]} ]]; then "${@:2}"; fi
}

has_files() {
  ((${#files[@]} > 0))
}

name_text() {
  run_named_vars+=("$1=${files[0]}")
  files=()
}

name_array() {
  local words=''
  if has_files; then
    printf -v words '%q ' "${files[@]}"
  else
    run_named_lists+='__flow_empty=1 '
  fi
  run_named_lists+="$1=($words); "
  files=()
}
