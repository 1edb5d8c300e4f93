# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Looks at files that another host may have changed.
#
# An NFS client remembers for up to a minute that a name is missing, or what size a file has.
# Opening a file or a folder makes the client ask the server again (nfs(5), "Close-to-open cache
# consistency"), and costs no process.

# Opens and closes a file or a folder. A named pipe is left alone, since opening it would block.
reopen() {
  [[ -d $1 || -f $1 ]] && true <"$1"
} 2>/dev/null

# Succeeds if the path exists. The wrapper believes that a file is missing only if this says so.
exists() {
  [[ -e $1 ]] || exists_on_server "$@"
}

exists_on_server() {
  local rest=$1 folder=''
  if [[ $rest != /* ]]; then reopen .; fi
  while [[ $rest == */* ]]; do
    folder+=${rest%%/*}/
    rest=${rest#*/}
    reopen "$folder"
  done
  # It may be a link's target that is remembered as missing.
  if [[ -L $1 && ! -e $1 && -z $2 ]]; then exists "$(command readlink -m -- "$1")" target; fi
  [[ -e $1 ]]
}

make_output_folders() {
  local output folder previous=''
  for output in "${row_outputs[@]}"; do
    output=${output%/}
    folder=.
    if [[ $output == ?*/* ]]; then folder=${output%/*}; fi
    if [[ $folder == "$previous" ]]; then continue; fi
    previous=$folder
    # A folder that another host has deleted may still pass a test, but it cannot be opened.
    if [[ ! -d $folder ]] || ! reopen "$folder"; then command mkdir -p -- "$folder" || return; fi
  done
}

# After a move, the full paths that a task is given would lead nowhere, or into another run.
work_folder_moved() {
  [[ ! . -ef $WORK_FOLDER ]]
}
