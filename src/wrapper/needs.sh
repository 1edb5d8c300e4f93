# shellcheck shell=bash disable=SC2034,SC2154,SC2317 # Part of wrapper.sh, whose variables it shares.
# Whether what an attempt needs has succeeded.

# Sets $found to the state of the attempt at an address. Fails if it has left no result.
look_up() {
  local path=$steps/$1 line=''
  if [[ $1 == =* ]]; then found=${1#=} && return; fi
  while :; do
    for found in 'done' failed blocked; do [[ -e $path.$found ]] && return; done
    found=blocked
    if [[ -e $path.claim ]]; then
      read -r line <"$path.claim"
      if [[ $line == withdrawn ]]; then found=cancelled && return; fi
      found=failed
    fi
    # A shared file system can be slow to show another host's file. Listing the folder makes it look again.
    [[ $line != *" $HOSTNAME" && ! -e $step/cancelled && ! -e $record.claim ]] && ((waited++ < patience)) || return 1
    command sleep 1
    command ls "${path%/*}" >/dev/null 2>&1
  done
}

# need LEAST [ADDRESS ID VALUES]...: at least LEAST of these attempts must be done. Adds their rows to $upstream.
need() {
  local least=$1 left=$((($# - 1) / 3)) succeeded=0 field=0 word task
  shift
  for word; do
    case $((field++ % 3)) in
      0) look_up "$word" || settled=0 ;;
      1) task=$word ;;
      2)
        upstream+=$task$'\t'$found$word$'\n'
        if [[ $found == 'done' ]]; then ((succeeded++)); else all_done=0; fi
        ((succeeded + --left >= least)) || return 1
        ;;
    esac
  done
  ((succeeded >= least))
}

# A need that many attempts share is judged once, by the first of them, which leaves its rows under the verdict's name.
shared_need() {
  local path=$step/$1 verdict rows
  for verdict in all some few ''; do [[ -e $path.$verdict ]] && break; done
  if [[ -z $verdict ]]; then
    local before=$upstream done_before=$all_done
    upstream='' all_done=1 settled=1
    # shellcheck source=/dev/null
    if ! . "$path"; then verdict=few; elif ((all_done)); then verdict=all; else verdict=some; fi
    if ((settled)) && printf '%s\n%s' "$columns" "$upstream" >"$record.upstream"; then
      command mv -f "$record.upstream" "$path.$verdict"
    fi
    upstream=$before$upstream all_done=$((all_done && done_before))
  elif [[ $needs == "shared_need $1" ]]; then
    upstream_file=$path.$verdict
  else
    { read -r rows && IFS= read -rd '' rows; } <"$path.$verdict"
    upstream+=$rows
  fi
  [[ $verdict == all ]] || all_done=0
  [[ $verdict != few ]]
}

may_run() {
  local guard
  upstream='' upstream_file='' all_done=1
  [[ -n $needs ]] || upstream_file=$step/upstream.tsv
  eval "${needs:-:}" || return
  ((all_done)) && return
  # What failed may yet be retried, unless the follow-ups that decide that have run.
  for guard in "${guards[@]}"; do
    look_up "$guard"
    [[ $found == 'done' ]] || return
  done
}
