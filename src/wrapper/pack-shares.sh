# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Keeps each worker of a parallel pack to its share of the cores, the GPUs and the memory.

# Programs size themselves by these variables, which the scheduler set for the whole allocation.
export_share() {
  local name
  # PBS sets OMP_NUM_THREADS to the job's cores. Any other value is the user's own.
  if [[ -z $OMP_NUM_THREADS || $OMP_NUM_THREADS == "$NCPUS" ]]; then
    export OMP_NUM_THREADS=$run_share_cpus
  fi
  for name in SLURM_CPUS_PER_TASK NSLOTS NCPUS LSB_DJOB_NUMPROC; do
    if [[ -n ${!name} ]]; then export "$name=$run_share_cpus"; fi
  done
  # From Slurm 23.11, srun refuses to start if this disagrees with SLURM_CPUS_PER_TASK.
  unset -v SLURM_TRES_PER_TASK
  if ((run_share_gpus == 0)); then return; fi
  if [[ -n $ZE_AFFINITY_MASK ]]; then export_gpus ZE_AFFINITY_MASK; fi
  if [[ -n $ROCR_VISIBLE_DEVICES && -e /dev/kfd ]]; then
    # On AMD's GPUs the other variables count within those that this one leaves.
    export_gpus ROCR_VISIBLE_DEVICES
    unset -v CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
  else
    export_gpus CUDA_VISIBLE_DEVICES
  fi
}

# export_gpus VARIABLE: leaves this worker's part of the list. Without a list, GPUs count from 0.
export_gpus() {
  local nth own=''
  # shellcheck disable=SC2206
  run_devices=(${!1//,/ })
  for ((nth = run_worker * run_share_gpus; nth < (run_worker + 1) * run_share_gpus; nth++)); do
    if ((${#run_devices[@]} > 0)); then
      own+=,${run_devices[nth % ${#run_devices[@]}]}
    else
      own+=,$nth
    fi
  done
  export "$1=${own#,}"
}

# A scheduler limits only the whole allocation, and may kill every task for what one has used.
stop_workers_over_memory() {
  local worker
  if ! has_lasting_worker; then return; fi
  list_worker_processes
  for worker in "${!run_worker_processes[@]}"; do
    if is_over_memory "${run_worker_processes[worker]}"; then kill -VTALRM "${run_worker_pids[worker]}"; fi
  done
  unset -v run_parent_of run_worker_of run_worker_processes
} 2>/dev/null

# Succeeds if a worker was there at the last look too. Reading /proc would hold up shorter tasks.
has_lasting_worker() {
  local pid earlier=" $run_pids_at_last_look "
  run_pids_at_last_look=${run_worker_pids[*]}
  for pid in "${run_worker_pids[@]}"; do
    if [[ $earlier == *" $pid "* ]]; then return 0; fi
  done
  return 1
}

# Sets $run_worker_processes to each worker's descendants, and $run_parent_of to their parents.
list_worker_processes() {
  local folder stat worker pid above steps
  run_parent_of=() run_worker_of=() run_worker_processes=()
  for worker in "${!run_worker_pids[@]}"; do run_worker_of[run_worker_pids[worker]]=$worker; done
  set +f
  for folder in /proc/[0-9]*; do
    if [[ ! -O $folder ]] || ! read -r stat <"$folder/stat"; then continue; fi
    pid=${stat%% *}
    # The command's name is followed by the state and the parent, as proc(5) says.
    stat=${stat##*) ? }
    run_parent_of[pid]=${stat%% *}
  done
  set -f
  for pid in "${!run_parent_of[@]}"; do
    above=${run_parent_of[pid]}
    # A pid that is used again during the listing could make a circle.
    for ((steps = 0; above > 1 && steps < 100; steps++)); do
      if [[ -n ${run_worker_of[above]} ]]; then
        run_worker_processes[run_worker_of[above]]+=" $pid"
        break
      fi
      above=${run_parent_of[above]:-0}
    done
  done
}

# is_over_memory PIDS. Mapped files do not count, since the kernel can drop their pages at any time.
is_over_memory() {
  local pid text total=0 maps key kilobytes shared
  run_own_kb=()
  for pid in $1; do
    text=''
    read -rd '' text <"/proc/$pid/status"
    if [[ $text =~ RssAnon:[[:space:]]*([0-9]+) ]]; then run_own_kb[pid]=${BASH_REMATCH[1]}; fi
    ((total += run_own_kb[pid]))
  done
  if ((total <= run_share_kb)); then return 1; fi
  # That sum counts a page once for each process that a fork gave it to, so a slower one decides.
  total=0
  for pid in "${!run_own_kb[@]}"; do
    maps=/proc/$pid/smaps_rollup shared=0
    if [[ ! -e $maps ]]; then maps=/proc/$pid/smaps; fi
    while read -r key kilobytes text; do
      if [[ $key == Pss: ]]; then ((shared += kilobytes)); fi
    done <"$maps"
    ((total += shared < run_own_kb[pid] ? shared : run_own_kb[pid]))
  done
  ((total > run_share_kb))
}
