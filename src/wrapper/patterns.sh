# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Checks the script's output against the job's `pass` and `fail` patterns.
# Only for: row_pass row_fail

# grep holds a whole line in memory, and a progress bar can make a line of gigabytes. So a longer
# line than this is searched in pieces, twice, with the cuts in different places.
MAX_LINE_BYTES=1048576 SECOND_PIECE_BYTES=1049600

# Notes where the script's output will start. A site's prolog may have written to the log before the
# header. The log is kept open, so that a file which takes its place cannot pass for it.
mark_log_start() {
  local lines
  exec {run_log_file}<"$run_log" || return
  mapfile -t -u "$run_log_file" lines
  run_header_lines=${#lines[@]}
}

# Fails, with the cause in $run_detail, unless the output is as the patterns require.
check_patterns() {
  local pattern
  unset -v run_has_returns
  for pattern in "${row_fail[@]}" "${row_pass[@]}"; do
    [[ '' =~ $pattern ]]
    # shellcheck disable=SC2319
    if (($? == 2)); then
      run_detail="$pattern is not a POSIX extended pattern"
      return 1
    fi
  done
  for pattern in "${row_fail[@]}"; do
    if grep_log "$pattern"; then
      run_detail=${run_match:0:500}
      return 1
    fi
  done
  if ((${#row_fail[@]} > 0)) && ! log_is_whole; then
    run_detail='the log was deleted or could not be written, so "fail" could not be checked'
    return 1
  fi
  for pattern in "${row_pass[@]}"; do
    if ! grep_log "$pattern"; then
      run_detail="no line matches $pattern"
      if ! log_is_whole; then run_detail+=', but the log was deleted or could not be written'; fi
      return 1
    fi
  done
} 2>/dev/null

log_is_whole() {
  local last
  if [[ -z $run_log_complete || ! $run_log -ef /dev/fd/$run_log_file ]]; then return 1; fi
  # A log that was emptied has lost its header.
  mapfile -t -s $((run_header_lines - 1)) -n 1 last < <(
    command head -n "$run_header_lines" -- "$run_log" | command cut -b 1-6
  )
  [[ ${last[0]} == '# ---' ]]
}

# Sets $run_match to the first line of output that matches a pattern, as "line N: text".
grep_log() {
  local width
  if search_output "$1" cut_lines || { has_returns && search_output "$1" without_returns; }; then
    run_match="line $((run_header_lines + ${run_match%%:*})): ${run_match#*:}"
    return 0
  fi
  if [[ -n $run_has_returns ]] && search_output "$1" split_at_returns; then
    run_match=${run_match#*:}
    return 0
  fi
  if ! search_output . command cut -b $((MAX_LINE_BYTES + 1)); then return 1; fi
  for width in "$MAX_LINE_BYTES" "$SECOND_PIECE_BYTES"; do
    if search_output "$1" command fold -b -w "$width"; then
      run_match="a very long line matches $1"
      return 0
    fi
  done
  return 1
}

# A serial console ends its lines in CR LF, and a progress bar in CR alone.
has_returns() {
  if [[ -z ${run_has_returns+set} ]]; then
    run_has_returns=$(command tr -dc '\r' <"$run_log" | command head -c 1)
  fi
  [[ -n $run_has_returns ]]
}

cut_lines() {
  command cut -b "1-$MAX_LINE_BYTES"
}

without_returns() {
  command tr -d '\r' | cut_lines
}

split_at_returns() {
  command tr -s '\r' '\n' | cut_lines
}

# search_output PATTERN FILTER...: sets $run_match to "N:text", for the first line that matches once
# the output has passed through the filter. A search that breaks off marks the log as incomplete.
search_output() {
  local statuses
  run_match=$(
    command tail -n "+$((run_header_lines + 1))" -- "$run_log" | LC_ALL=C "${@:2}" |
      first_match "$1" | command tr -d '\0'
    echo "|${PIPESTATUS[*]}"
  )
  statuses=${run_match##*|}
  run_match=${run_match%|*}
  run_match=${run_match%$'\n'}
  if [[ -n $run_match ]]; then return 0; fi
  if [[ $statuses != '0 0 1 0' ]]; then run_log_complete=''; fi
  return 1
}

# grep is not one of the coreutils, so bash stands in for it on a node that has none.
first_match() {
  local line number=0
  # A pattern may hold a task's values, so it stays off the command line.
  if type -P grep >/dev/null; then LC_ALL=C exec grep -anE -m1 -f /dev/fd/9 9<<<"$1"; fi
  while IFS= read -r line || [[ -n $line ]]; do
    ((++number))
    if [[ $line =~ $1 ]]; then
      printf '%s:%s\n' "$number" "$line"
      return 0
    fi
  done
  return 1
}
