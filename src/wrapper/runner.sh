# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Talks to the local runner, which is at the other end of descriptor 3.
# src/schedulers/local/wrapper-process.ts describes what the two send.

# Runs one element after another.
run_as_worker() {
  local request status
  # A write to a runner that has been killed must only fail.
  trap : PIPE
  if [[ -n $__flow_answers ]]; then exec {run_runner}<&3; fi
  while :; do
    run_temporary_files=() run_seconds_waited=0
    # No task may inherit the socket.
    run_element 3<&-
    status=$?
    if [[ -n $run_signal ]] || work_folder_moved || ! report_end 2>/dev/null; then break; fi
    read -ru 3 request || return "$status"
    # The state may have been deleted, and the tables that this process has read with it.
    # Bash reads its script from descriptor 255.
    if [[ ! /proc/$$/fd/255 -ef $0 ]]; then return 1; fi
    eval "$request"
    exec >>"$run_output_prefix$GIVEN_ELEMENT$run_output_suffix" 2>&1 || return
  done
  remove_temporary_files
  return "$status"
}

# The runner removes the files, which spares each task a process.
report_end() {
  echo "${run_temporary_files[*]#"$STEP_FOLDER"/}" >&3
}

# set_array FIRST COUNT 1 OUTPUT_PREFIX OUTPUT_SUFFIX
set_array() {
  FIRST_SLOT=$1 SLOT_COUNT=$2 PACK_SIZE=$3 run_output_prefix=$4 run_output_suffix=$5
}

# ask_runner measure|hash|rename PATH...: has the runner do what would cost a process, and sets
# $run_answers. If this fails, as it does on a cluster, the caller must start that process.
ask_runner() {
  local IFS=$'\t'
  if [[ -z $run_runner ]] || (($# > 16)); then return 1; fi
  # Only a name in plain ASCII is sure to arrive as it was sent.
  local word
  for word; do
    if [[ -z $word || $word == *[![:print:]]* ]]; then return 1; fi
  done
  echo "?$*" >&"$run_runner" && read -ra run_answers -u "$run_runner" && ((${#run_answers[@]} > 0))
} 2>/dev/null
