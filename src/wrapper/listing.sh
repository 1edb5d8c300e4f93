# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Lists, measures and hashes files for stamps.sh. src/status/file-listing.ts lists the same files.
# The keys of $run_stat and $run_hash start with a slash, since bash gives "@" and "*" a meaning.

MAX_LISTED=5000 MAX_HASHED_FILE=1048576 MAX_HASHED_TOTAL=268435456
# A command line has room for this many paths.
PATHS_IN_CALL=1000

# Sets $run_listed to the files in the input folders, and to those that the input patterns match.
list_input_files() {
  local input pattern roots=() IFS=''
  for input in "${row_inputs[@]}"; do
    if [[ -d $input ]]; then roots+=("$input"); fi
  done
  if ((${#roots[@]} + ${#row_input_patterns[@]} > 0)); then run_has_details=1; fi
  for pattern in "${row_input_patterns[@]}"; do
    exists "${pattern%%[*?[\\]*}."
    allow_globs
    shopt -u dotglob
    # shellcheck disable=SC2206 # The pattern is meant to be expanded, and IFS is empty.
    roots+=($pattern)
    set -f
  done
  list_files "${roots[@]}"
}

# Sets $run_listed to the files among these paths and below them. If there are too many, the list
# is empty and $run_too_many is set.
list_files() {
  local paths=("$@") next path
  run_listed=() run_too_many=''
  for ((next = 0; next < ${#paths[@]}; next++)); do
    path=${paths[next]}
    if [[ ! -d $path ]]; then
      if [[ -e $path ]]; then run_listed+=("$path"); fi
    elif [[ ${path##*/} != .flow && ${path##*/} != .git ]]; then
      allow_globs
      paths+=("${path%/}"/*)
      set -f
    fi
    if ((${#paths[@]} > MAX_LISTED)); then
      run_listed=() run_too_many=1
      return
    fi
  done
}

allow_globs() {
  unset -v GLOBIGNORE
  shopt -u globstar nocaseglob
  shopt -s nullglob dotglob
  set +f
}

# Sets $run_stat to "SIZE MTIME CTIME" for each of these paths that exists.
stat_files() {
  local paths=() path line start
  # Bash 4.2 makes a local array if `declare -g` also assigns it.
  declare -gA run_stat run_hash
  run_stat=() run_hash=()
  for path; do
    # On NFS only opening a file is sure to show its current size.
    if reopen "$path" || [[ -e $path ]]; then paths+=("$path"); fi
  done
  for ((start = 0; start < ${#paths[@]}; start += PATHS_IN_CALL)); do
    while IFS= read -rd '' line; do
      path=/${line#*/}
      run_stat[$path]=${line%%/*}
    done < <(
      LC_ALL=C exec stat -L --printf '%s %.9Y %.9Z/%n\0' -- "${paths[@]:start:PATHS_IN_CALL}" \
        2>/dev/null </dev/null
    )
  done
}

# The total is limited, so that a folder of many small files does not delay its task for long.
hash_small_files() {
  local path size small=() total=0
  for path; do
    size=${run_stat[/$path]%% *}
    if [[ -z $size || ! -f $path || ! -r $path ]] || ((size > MAX_HASHED_FILE)); then continue; fi
    if (((total += size) > MAX_HASHED_TOTAL)); then break; fi
    small+=("$path")
  done
  hash_files "${small[@]}"
}

# Adds the start of each file's SHA-256 to $run_hash.
hash_files() {
  local paths=("$@") some lines start index line
  for ((start = 0; start < $#; start += PATHS_IN_CALL)); do
    some=("${paths[@]:start:PATHS_IN_CALL}")
    mapfile -t lines < <(exec sha256sum -- "${some[@]}" 2>/dev/null </dev/null)
    # If a file has just gone, the lines can no longer be matched with the paths.
    if ((${#lines[@]} != ${#some[@]})); then continue; fi
    for index in "${!some[@]}"; do
      line=${lines[index]#\\}
      run_hash[/${some[index]}]=${line:0:32}
    done
  done
}
