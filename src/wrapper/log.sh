# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Writes the log of one execution.
#
# The script writes to a pipe, and a second process copies that to the log. If the script had the
# file itself, any program that opened /dev/stderr with ">" would empty it.

print_log_header() {
  local entry text
  mask "$row_id"
  printf '# task: %s, attempt %s\n' "$text" "$((row_attempt + run_retries))"
  printf '# host: %s\n# started: %(%F %T %z)T\n' "$HOSTNAME" -1
  for entry in "${row_vars[@]}"; do print_value "${entry%%=*}" "${entry#*=}"; done
  if [[ -n $row_image ]]; then
    mask "$row_image"
    printf '# container: %q\n' "$text"
  fi
  if [[ -n $row_setup ]]; then print_script setup "$row_setup"; fi
  print_script script "$row_script"
  echo '# ---'
}

# Sets the caller's $text to $1, with the task's secrets hidden. Logs are made to be passed on.
mask() {
  local secret
  text=$1
  for secret in "${row_secrets[@]}"; do text=${text//"$secret"/$MASK}; done
}

print_value() {
  mask "$2"
  if [[ " $row_secret_names " == *" $1 "* ]]; then text=$MASK; fi
  if [[ $text == *"$MASK"* ]]; then
    printf '# %s=%s\n' "$1" "${text//[[:cntrl:]]/ }"
  else
    printf '# %s=%q\n' "$1" "$text"
  fi
}

print_script() {
  mask "$2"
  printf '# %s:\n#   %s\n' "$1" "${text//$'\n'/$'\n#   '}"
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
