# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Only for: row_input_patterns row_named_files
# Finds the matches of an input pattern, as PatternLister in src/tasks/patterns.ts does. That file
# has expanded the braces, and has put " | " between the alternatives.
#
# The pattern is followed one part at a time, since bash's own `**` treats links differently in
# each version.

# Sets $run_matches. The matches of each alternative come in the order of their bytes.
match_pattern() {
  local rest="$1 | " IFS='' GLOBIGNORE='' LC_ALL=C alternative found path
  local -A seen=()
  run_matches=()
  shopt -u dotglob extglob globstar nocaseglob nullglob
  set +f
  while [[ -n $rest ]]; do
    alternative=${rest%%' | '*}
    rest=${rest:${#alternative}+3}
    match_alternative "$alternative"
    if [[ $alternative == "$1" && $1 != *'**'* && -z $row_leftovers ]]; then
      run_matches=("${found[@]}")
      continue
    fi
    for path in "${found[@]}"; do
      if [[ -z $path || -n ${seen[/$path]} ]]; then continue; fi
      seen[/$path]=1
      if [[ -z $row_leftovers ]] || ! is_leftover "$path"; then run_matches+=("$path"); fi
    done
  done
  set -f
}

# Sets $found. Until the last part it holds folders, each with a slash at its end.
match_alternative() {
  local rest=$1 part slash=/ is_sorted=1 path sorted=()
  if [[ /$rest == */'**' ]]; then rest+='/*'; fi
  found=('')
  while [[ -n $slash ]]; do
    part=${rest%%/*}
    if [[ $part == "$rest" ]]; then slash=''; else rest=${rest#*/}; fi
    if [[ $part == '**' ]]; then
      add_subfolders
      is_sorted=''
    elif [[ -n $part ]]; then
      match_part "$part" "$slash"
    else
      for path in "${!found[@]}"; do found[path]+=$slash; done
    fi
  done
  if [[ -n $is_sorted ]] || ((${#found[@]} < 2)); then return 0; fi
  while read -rd '' path; do
    sorted+=("$path")
  done < <(printf '%s\0' "${found[@]}" | LC_ALL=C command sort -z)
  found=("${sorted[@]}")
}

# match_part PART SLASH: replaces each folder in $found with the matches in it.
match_part() {
  local folders=("${found[@]}") folder some path literal='' rest=$1 LC_ALL=C
  while [[ $rest == *\\* ]]; do
    literal+=${rest%%\\*}
    rest=${rest#*\\}
    literal+=${rest:0:1}
    rest=${rest:1}
  done
  literal+=$rest
  # These two match one character, which may be several bytes.
  if [[ $1 == *[?[]* ]]; then { LC_ALL=C.UTF-8; } 2>/dev/null; fi
  found=()
  for folder in "${folders[@]}"; do
    # shellcheck disable=SC2206 # The part is meant to be expanded, and IFS is empty.
    some=("$folder"$1$2)
    if ((${#some[@]} == 1)) && [[ ${some[0]} == "$folder$1$2" || ${some[0]} == "$folder$literal$2" ]]; then
      # A part that matches nothing may be a name as it stands, such as data[1].txt.
      path=$folder$literal$2
      if [[ -L $path ]] || exists "$path"; then found+=("$path"); fi
    elif [[ $literal != .* ]]; then
      found+=("${some[@]}")
    else
      for path in "${some[@]}"; do
        case ${path:${#folder}}/ in
          ./* | ../* | .flow/* | .flow-*) ;;
          *) found+=("$path") ;;
        esac
      done
    fi
  done
}

# Adds to $found all the folders below those in it, through links too.
add_subfolders() {
  local next child
  for ((next = 0; next < ${#found[@]}; next++)); do
    for child in "${found[next]}"*/; do
      if [[ ! -d $child ]]; then continue; fi
      if [[ ! -L ${child%/} ]] || ! leads_back "$child"; then found+=("$child"); fi
    done
  done
}

# Succeeds if a link leads to a folder on the way to it, so that following it would never end.
leads_back() {
  local above=${1%/}
  while [[ $above == */* ]]; do
    above=${above%/*}
    if [[ $1 -ef $above/ ]]; then return 0; fi
  done
  [[ $1 -ef . ]]
}
