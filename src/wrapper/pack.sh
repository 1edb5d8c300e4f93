# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Runs the attempts of a pack or a group, up to $run_parallel at once. Each runs in a subshell, its
# worker, so nothing that happens to one attempt reaches another. Only packs read this file.
#
# task-table.ts writes the settings, and for a group the order of its tasks:
# - $__flow_ready is a stack of the slots that can start.
# - $__flow_next gives, for a slot or a list of parents, those that wait for it.
# - $__flow_waits counts what each still waits for, where that is more than one.
declare -gA __flow_next __flow_waits
__flow_next=() __flow_waits=() __flow_ready=()

# run_pack ELEMENT: succeeds if every attempt is done.
run_pack() {
  local worker last_look=$SECONDS
  load_pack "$1" || return
  # Each worker would otherwise find these for itself.
  find_kill_counter
  find_ancestors 2>/dev/null
  run_pack_status=0 run_pack_stopped='' run_worker_pids=() run_worker_slots=() run_free_workers=()
  for ((worker = run_parallel - 1; worker >= 0; worker--)); do run_free_workers+=("$worker"); done
  # Bash 4.2 cannot wait for whichever child ends first, so workers report on a pipe.
  exec {run_reports}<> <(:)
  set_pack_traps
  while :; do
    while ((${#run_free_workers[@]} > 0)) && take_next_slot; do start_worker; done
    if ((${#run_worker_pids[@]} == 0)); then break; fi
    if [[ -n $run_signal ]]; then signal_workers "$run_signal"; fi
    read_report
    if ((SECONDS != last_look)); then
      look_at_workers
      last_look=$SECONDS
    fi
  done
  return "$run_pack_status"
}

load_pack() {
  local path=$STEP_FOLDER/$((FIRST_SLOT / SHARD_SIZE))/pack.$FIRST_SLOT settings=''
  if ! exists "$path" || ! read -r settings <"$path"; then
    echo "flow: cannot read $WORK_FOLDER/$path" >&2
    return 1
  fi
  eval "$settings"
  run_next_slot=$((FIRST_SLOT + ($1 - 1) * PACK_SIZE))
  run_end_slot=$((FIRST_SLOT + ($1 * PACK_SIZE < SLOT_COUNT ? $1 * PACK_SIZE : SLOT_COUNT)))
  if ((PACK_SIZE == 0)); then
    mapfile -t -s "$1" -n 1 run_order <"$path"
    eval "${run_order[0]}"
    unset -v run_order
  fi
  run_ready_count=${#__flow_ready[@]}
}

# A scheduler may signal only this process or its group, and each worker has a group of its own.
set_pack_traps() {
  local name
  for name in "${STOP_SIGNALS[@]}"; do
    # shellcheck disable=SC2064
    trap "run_signal=\${run_signal:-$name}; signal_workers $name" "$name"
  done
  if [[ -n $SGE_JOB_SPOOL_DIR ]]; then
    trap 'signal_workers USR1' USR1
    trap 'signal_workers CONT' CONT
  fi
}

signal_workers() {
  if ((${#run_worker_pids[@]} > 0)); then kill "-$1" "${run_worker_pids[@]}"; fi
} 2>/dev/null

# Sets $run_slot. Fails if nothing can start now.
take_next_slot() {
  if ((run_ready_count == 0 && run_next_slot >= run_end_slot)); then return 1; fi
  if [[ -n $run_signal$run_pack_stopped || -e $STEP_FOLDER/cancelled ]] || work_folder_moved; then
    run_pack_status=1
    return 1
  fi
  if ((run_ready_count > 0)); then
    run_slot=${__flow_ready[--run_ready_count]}
  else
    run_slot=$((run_next_slot++))
  fi
}

start_worker() {
  local last=$((${#run_free_workers[@]} - 1))
  run_worker=${run_free_workers[last]}
  unset -v "run_free_workers[last]"
  # Without job control, a background process and all that it starts would ignore INT and QUIT.
  set -m
  be_worker &
  set +m
  run_worker_pids[run_worker]=$! run_worker_slots[run_worker]=$run_slot
}

be_worker() {
  set +m
  set_traps
  trap 'stop_for memory "it used more than its $((run_share_kb / 1024))M of the pack" KILL' VTALRM
  trap 'stop_for cancelled "stopped by flow cancel" TERM' PROF
  if ((run_parallel > 1)); then export_share; fi
  local status=1
  if [[ -z $run_signal ]] && run_attempt {run_reports}>&-; then status=0; fi
  printf '<%s %s %s>\n' "$run_worker" "$status" "$run_seconds_waited" >&"$run_reports"
}

# stop_for OUTCOME DETAIL SIGNAL: ends this worker's attempt. The allocation goes on, so the
# scheduler's accounting will not explain that, and the attempt needs a result of its own.
stop_for() {
  if [[ -n $run_signal ]]; then return; fi
  run_stopped_for=$1 run_stop_detail=$2 run_signal=$3
}

# Waits up to a second for a worker to end. A read that times out may cut a report in two, and then
# look_at_workers finds that worker.
read_report() {
  local report worker status waited
  read -rt 1 -u "$run_reports" report || return
  if [[ $report != '<'*' '*' '*'>' ]]; then return; fi
  report=${report:1:-1}
  worker=${report%% *} waited=${report##* } status=${report#* }
  # The pack as a whole waits only once for records that the file system is slow to show.
  if ((waited > run_seconds_waited)); then run_seconds_waited=$waited; fi
  if [[ ${status% *} != 0 ]]; then run_pack_status=1; fi
  if [[ -n ${run_worker_pids[worker]} ]]; then end_worker "$worker"; fi
}

# Makes the worker's place free, and with it the tasks that waited for its attempt.
end_worker() {
  wait "${run_worker_pids[$1]}"
  # A worker exits with 1 only if the run's state is no longer the one that it started with.
  if (($? == 1)); then run_pack_stopped=1 run_pack_status=1; fi
  if ((PACK_SIZE == 0)); then release_after "${run_worker_slots[$1]}"; fi
  unset -v "run_worker_pids[$1]" "run_worker_slots[$1]"
  run_free_workers+=("$1")
}

# Whether a parent succeeded is left to each attempt, which checks the records as any other does.
release_after() {
  local name waits
  for name in ${__flow_next[$1]}; do
    waits=${__flow_waits[$name]:-1}
    if ((waits > 1)); then
      __flow_waits[$name]=$((waits - 1))
    elif [[ $name == p* ]]; then
      release_after "$name"
    else
      __flow_ready[run_ready_count++]=$name
    fi
  done
}

# Finds workers that ended without a report, attempts that were cancelled, and too much memory.
look_at_workers() {
  local worker slot folder reopened=''
  run_ended_workers=()
  for worker in "${!run_worker_pids[@]}"; do
    slot=${run_worker_slots[worker]}
    folder=$STEP_FOLDER/$((slot / SHARD_SIZE))
    if [[ $folder != "$reopened" ]]; then reopen "$folder"; fi
    reopened=$folder
    if ! kill -0 "${run_worker_pids[worker]}"; then
      run_ended_workers+=("$worker")
    elif [[ -e $folder/$slot.cancelled ]]; then
      kill -PROF "${run_worker_pids[worker]}"
    fi
  done 2>/dev/null
  # The report of a worker that has ended must not be taken for that of the next in its place.
  while read -rt 0 -u "$run_reports"; do read_report; done
  for worker in "${run_ended_workers[@]}"; do
    if [[ -z ${run_worker_pids[worker]} ]]; then continue; fi
    slot=${run_worker_slots[worker]}
    if [[ ! -e $STEP_FOLDER/$((slot / SHARD_SIZE))/$slot.done ]]; then run_pack_status=1; fi
    end_worker "$worker"
  done
  if ((run_parallel > 1 && run_share_kb > 0)); then stop_workers_over_memory; fi
}

# The rest keeps each worker of a parallel pack to its share of the cores, the GPUs and the memory.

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
