# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Writes the log of one execution.
#
# The script writes to a pipe, and a second process copies that to the log. If the script had the
# file itself, any program that opened /dev/stderr with ">" would empty it.

print_log_header() {
  local value
  printf '# task: %s, attempt %s\n' "$row_id" "$((row_attempt + run_retries))"
  printf '# host: %s\n# started: %(%F %T %z)T\n' "$HOSTNAME" -1
  for value in "${row_vars[@]}"; do printf '# %s=%q\n' "${value%%=*}" "${value#*=}"; done
  if [[ -n $row_image ]]; then printf '# container: %q\n' "$row_image"; fi
  if [[ -n $row_setup ]]; then printf '# setup:\n#   %s\n' "${row_setup//$'\n'/$'\n#   '}"; fi
  printf '# script:\n#   %s\n# ---\n' "${row_script//$'\n'/$'\n#   '}"
}

has_patterns() {
  ((${#row_pass[@]} + ${#row_fail[@]} > 0))
}

# Makes $run_log_pipe, for the script to write to.
#
# From 5.2, bash can make a pipe without a process, and can read it with a time limit without losing
# a byte. The copying process is then put off, and $run_log_source is the pipe's other end.
# Otherwise $run_log_source is a pipe from that process, which closes when the process ends.
open_log_pipe() {
  run_log_is_copied=''
  if ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 502)) && ! has_patterns; then
    exec {run_log_source}<<<''
    if [[ -p /dev/fd/$run_log_source ]] && exec {run_log_pipe}>"/dev/fd/$run_log_source"; then
      # This takes away the newline that <<< has added.
      read -ru "$run_log_source"
      return 0
    fi
    exec {run_log_source}<&-
  fi
  start_copying_now
}

start_copying_now() {
  coproc copy_to_log
  local from=${COPROC[0]} to=${COPROC[1]}
  run_log_is_copied=1
  # Bash closes a coprocess's own descriptors in subshells, and as soon as the coprocess ends.
  exec {run_log_source}<&"$from" {run_log_pipe}>&"$to" {from}<&- {to}>&-
}

# A short script that prints nothing needs no copying process. Standard output must be the log.
read_first_output() {
  local first status
  IFS= read -rd '' -n 1 -t 0.25 -u "$run_log_source" first
  status=$?
  if ((status == 1)); then exec {run_log_source}<&-; else start_copying_rest; fi
}

start_copying_rest() {
  local log pipe=$run_log_source
  # A read that succeeds and gives nothing has met a NUL.
  if [[ -z $first ]] && ((status == 0)); then printf '\0'; else printf %s "$first"; fi
  exec {log}>&1
  exec {run_log_source}< <(
    trap '' "${STOP_SIGNALS[@]}"
    exec cat 3>&1 >&"$log" <&"$pipe"
  )
  exec {pipe}<&- {log}>&-
  run_log_is_copied=1
}

# Ends when the last writer closes the pipe, whatever signals come.
copy_to_log() {
  local first
  trap '' "${STOP_SIGNALS[@]}"
  exec 3>&1 >>"$run_log" 2>/dev/null
  if has_patterns; then
    if command cat; then
      echo complete >&3
      exit
    fi
    echo incomplete >&3
    exec cat >/dev/null
  fi
  # A script that prints nothing is spared the cost of starting cat.
  IFS= read -rd '' -n 1 first || exit
  if [[ -n $first ]]; then printf %s "$first"; else printf '\0'; fi
  exec cat
}

# Waits for the last of the output to reach the log, and sets $run_log_complete. A process that could
# not be found or ended may hold the pipe open for ever, so the wait has a limit.
close_log_pipe() {
  local report
  read -rt 5 -u "$run_log_source" report
  # A status above 128 means that the copying still goes on, and has met no error.
  if (($? > 128)) || [[ $report == complete ]]; then run_log_complete=1; fi
  exec {run_log_source}<&-
}
