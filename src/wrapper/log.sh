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

# Starts the copying process. The script is to write to $run_log_pipe. $run_log_report is a pipe
# from that process, which closes when it ends.
open_log_pipe() {
  coproc copy_to_log
  local from=${COPROC[0]} to=${COPROC[1]}
  # Bash closes a coprocess's own descriptors in subshells, and as soon as the coprocess ends.
  exec {run_log_report}<&"$from" {run_log_pipe}>&"$to" {from}<&- {to}>&-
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

# Waits for the last of the output to reach the log, and sets $run_log_complete. Something that the
# script left running may hold the pipe open for ever, so the wait has a limit.
close_log_pipe() {
  local report seconds=5
  if ! has_patterns && kill -0 -- "-$run_pid"; then seconds=0.5; fi
  read -rt "$seconds" -u "$run_log_report" report
  # A status above 128 means that the copying still goes on, and has met no error.
  if (($? > 128)) || [[ $report == complete ]]; then run_log_complete=1; fi
  exec {run_log_report}<&-
}
