# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Sends the signal of `warn`, to those of the script's processes that handle it.
# Only for: row_warn_signal
#
# A bash that has an EXIT trap catches every deadly signal, only to clean up and die, and /proc does
# not show whether it also has a trap for this one. The script's own shell is therefore asked with
# WINCH, which has it signal itself if it has such a trap. Any other such shell gets the signal only
# if no process is sure to handle it.

# Sets $run_warned if any process was signalled.
send_warning() {
  local pid sure=() asked=() unsure=() through_slurm=''
  find_processes
  if signal_steps "$row_warn_signal"; then through_slurm=" ${run_sruns[*]} "; fi
  for pid in "${run_members[@]}"; do
    if [[ $through_slurm == *" $pid "* ]] || ! read_name "$pid" || is_mounter; then continue; fi
    # The runtime would pass the signal on to the script's shell, whether or not that handles it.
    if [[ -n $row_image && $pid == "$run_pid" ]] && ! is_script_shell "$pid"; then continue; fi
    if [[ $run_name != srun ]] && ! catches "$pid" "$row_warn_signal"; then continue; fi
    if ! has_exit_trap "$pid"; then
      sure+=("$pid")
    elif is_script_shell "$pid"; then
      asked+=("$pid")
    else
      unsure+=("$pid")
    fi
  done
  if [[ -z ${sure[*]}$through_slurm ]]; then sure=("${unsure[@]}"); fi
  if [[ -n ${sure[*]}${asked[*]}$through_slurm ]]; then
    run_warned=1
    kill "-$row_warn_signal" "${sure[@]}"
    kill -WINCH "${asked[@]}"
  else
    echo "flow: no process of the script handles SIG$row_warn_signal, so none was warned"
  fi
  # By the time of the next look, other processes may have these pids.
  run_members=()
}

# No other program catches the first two and not the third.
has_exit_trap() {
  catches "$1" VTALRM && catches "$1" XFSZ && ! catches "$1" URG
}

is_script_shell() {
  local program
  IFS= read -rd '' program <"/proc/$1/cmdline"
  [[ $program == *bash ]] && catches "$1" WINCH
}

# Adds the trap that answers WINCH to the task's program.
add_warning_trap() {
  local relay="[[ -z \$(trap -p $row_warn_signal) ]] || kill -$row_warn_signal \$\$"
  __flow_program="trap '$relay' WINCH; $__flow_program"
}
