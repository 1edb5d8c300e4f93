# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Only for: row_named_files
# Works out the named inputs that depend on what is on disk, or on which parents are done, when the
# task starts, and writes $FLOW_VALUES. $row_named_files is a list of calls of the functions below:
#
#   start_name reads; add_matches 'extra/*.fq' {}; has_files || add_file raw.fq {}; name_array
#
# A file comes with VARS, the JSON of its maker's values, and with one LABEL for each array such as
# reads_sample that stands beside the name.

# Sets $run_named_vars to NAME=PATH words, and $run_named_lists to bash that defines the arrays.
resolve_named_files() {
  local -A done_ids=() makers=()
  local name label_names files file_vars labels values=$row_values id state rest LC_ALL=C
  if [[ $row_named_files == *add_if_done* ]]; then
    while IFS=$'\t' read -r id state rest; do
      if [[ $state == 'done' ]]; then done_ids["$id"]=1; fi
    done <"$run_upstream_file" || return
  fi
  eval "$row_named_files" || return
  # A variable of the environment holds 128 KiB at most.
  if ((${#run_named_lists} > 8000)); then
    run_temporary_files+=("$run_record.names")
    printf '%s\n' "$run_named_lists" >"$run_record.names" || return
    printf -v run_named_lists '. %q || exit; ' "$FULL_PATH_PREFIX$run_record.names"
  fi
  if [[ -z $values ]]; then return 0; fi
  run_temporary_files+=("$run_record.values")
  run_named_vars+=("FLOW_VALUES=$FULL_PATH_PREFIX$run_record.values")
  printf '%s},"cpus":%s,"memoryMb":%s}\n' "${values%,}" "${row_cpus:-1}" "${row_memory:-null}" \
    >"$run_record.values"
}

# start_name NAME LABEL_ARRAY...
start_name() {
  name=$1 label_names=("${@:2}") files=() file_vars=() labels=() makers=()
}

# add_file PATH VARS LABEL...
add_file() {
  if (($# - 2 < ${#label_names[@]})); then
    cannot_start input "no task made $1, so ${label_names[*]} has no value for it"
    return
  fi
  files+=("$1") file_vars+=("$2") labels+=("${@:3}")
}

# add_if_done ID CALL...: makes the call only if the parent with that id is done.
add_if_done() {
  if [[ -n ${done_ids["$1"]} ]]; then "${@:2}"; fi
}

# made_by PATH RECORD VARS LABEL...: tells of an output that a pattern may match. RECORD is where its
# task's records are, or "=STATE".
made_by() {
  local words
  printf -v words '%q ' "${@:2}"
  makers[/$1]=$words
}

# add_matches PATTERN VARS LABEL...
add_matches() {
  local match output
  match_pattern "$1"
  for match in "${run_matches[@]}"; do
    output=/${match#"$WORK_FOLDER"/}
    while [[ $output == /./* ]]; do output=${output#/.}; done
    while [[ -n $output && -z ${makers[$output]} ]]; do output=${output%/*}; done
    if [[ -n $output ]]; then
      eval "add_output \"\$match\" ${makers[$output]}" || return
    else
      add_file "$match" "${@:2}" || return
    fi
  done
}

# What lies at the output of a task that is not done is left from an earlier run.
add_output() {
  if [[ $2 == '=done' ]] || { [[ $2 != =* ]] && exists "$STATE_FOLDER/steps/$2.done"; }; then
    add_file "$1" "${@:3}"
  fi
}

has_files() {
  ((${#files[@]} > 0))
}

# The check of a task's inputs passes over a later choice of `first`, since it may not be chosen.
require_files() {
  local file
  has_files || cannot_start input "no choice of $name gives a file" || return
  for file in "${files[@]}"; do
    [[ $file == *://* ]] || exists "$file" || cannot_start input "$file does not exist" || return
  done
}

name_text() {
  run_named_vars+=("$name=${files[0]}")
  if [[ -z $values ]]; then return 0; fi
  values+="\"$name\":"
  if has_files; then add_json_files; else values+=null,; fi
}

name_array() {
  local column index words
  define_array "$name" "${files[@]}"
  for column in "${!label_names[@]}"; do
    words=()
    for ((index = column; index < ${#labels[@]}; index += ${#label_names[@]})); do
      words+=("${labels[index]}")
    done
    define_array "${label_names[column]}" "${words[@]}"
  done
  if [[ -z $values ]]; then return 0; fi
  values+="\"$name\":["
  add_json_files
  values=${values%,}],
}

# task.sh says why the task must know of an empty array.
define_array() {
  local quoted=''
  if (($# > 1)); then printf -v quoted '%q ' "${@:2}"; else run_named_lists+='__flow_empty=1 '; fi
  run_named_lists+="$1=($quoted); "
}

add_json_files() {
  local index path code backslash=\\
  for index in "${!files[@]}"; do
    path=${files[index]//"$backslash"/"$backslash$backslash"}
    path=${path//\"/"$backslash"\"}
    while [[ $path =~ [[:cntrl:]] ]]; do
      printf -v code '\\u%04x' "'${BASH_REMATCH[0]}"
      path=${path%%"${BASH_REMATCH[0]}"*}$code${path#*"${BASH_REMATCH[0]}"}
    done
    values+="{\"path\":\"$path\",\"vars\":${file_vars[index]}},"
  done
}
