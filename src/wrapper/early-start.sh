# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Only for: row_lifts
# Starts the elements that were waiting for this attempt alone, while the rest of its array runs.
#
# Slurm holds them until the whole array has ended, and this lifts that dependency. So if anything
# here fails, they only start later. early-start.ts writes the tables, which call these functions.

# In a large job, a task that ran for less than this leaves the call to another wrapper.
SHORT_TASK_SECONDS=30

# Call it once the result is recorded. Each wrapper records its own before it looks for the others',
# so of two parents that end at once, at least one sees both.
start_ready_children() {
  local folder=$STEP_FOLDER/next line=() ready=() is_one_of_many='' name
  if [[ ! -d $folder || -e $folder/off ]]; then return; fi
  reopen "$folder"
  mapfile -t -s $((run_slot % TABLE_SIZE)) -n 1 line <"$folder/$((run_slot / TABLE_SIZE))"
  if [[ -z ${line[0]} ]]; then return; fi
  eval "${line[0]}"
  read_clock
  if [[ -n $is_one_of_many ]] && ((${run_now%.*} - run_started < SHORT_TASK_SECONDS)); then
    # A list that is too long for a file's name is worth a call.
    for name in "${ready[@]}"; do : >"$folder/ready/$name" || is_one_of_many=''; done
    if [[ -n $is_one_of_many ]]; then return; fi
  fi
  reopen "$folder/ready"
  set +f
  local left=("$folder"/ready/*)
  set -f
  if [[ -e ${left[0]} ]]; then
    ready+=("${left[@]##*/}")
    command rm -f -- "${left[@]}"
  fi
  if ((${#ready[@]} > 0)); then lift_dependencies "${ready[@]}"; fi
} >/dev/null 2>&1

# add_ready ID [RANGES]: these elements of the job can start.
add_ready() {
  ready+=("$1${2:+_$2}")
}

one_of_many() {
  is_one_of_many=1
}

# are_done STEP RANGE... and have_ended STEP RANGE... look at the attempts in these ranges of slots.
are_done() {
  have_results '' "$@"
}

have_ended() {
  have_results failed "$@"
}

have_results() {
  local other=$1 folder=$STATE_FOLDER/steps/$2 range slot path
  shift 2
  for range; do
    for ((slot = ${range#*-}; slot >= ${range%-*}; slot--)); do
      path=$folder/$((slot / SHARD_SIZE))/$slot
      if [[ -e $path.done ]]; then continue; fi
      reopen "${path%/*}"
      [[ -e $path.done || (-n $other && -e $path.$other) ]] || return
    done
  done
}

run_file() {
  # shellcheck source=/dev/null
  exists "$STATE_FOLDER/steps/$1" && . "$STATE_FOLDER/steps/$1"
}

# Runs the test in a file, unless some wrapper has seen it succeed.
check_once() {
  if [[ -e $STATE_FOLDER/steps/$1.passed ]]; then return 0; fi
  run_file "$1" || return
  : >>"$STATE_FOLDER/steps/$1.passed" || true
}

# lift_dependencies ID[_RANGES]...: scontrol makes a request for each item of its list, so the
# elements of one array are joined into one item.
lift_dependencies() {
  local -A ranges
  local name id items=()
  for name; do
    id=${name%%_*}
    if [[ $id == "$name" ]]; then items+=("$id"); else ranges[$id]+=,${name#*_}; fi
  done
  for id in "${!ranges[@]}"; do items+=("${id}_[${ranges[$id]#,}]"); done
  (
    __flow_items=("${items[@]}") __flow_off=$STEP_FOLDER/next/off
    # scontrol may be on the submitter's PATH alone.
    load_environment || exit
    __flow_list=''
    while ((${#__flow_items[@]} > 0)); do
      __flow_list+=,${__flow_items[0]}
      __flow_items=("${__flow_items[@]:1}")
      # The kernel allows an argument 128 KiB, and one array's list has under 60.
      if ((${#__flow_items[@]} > 0 && ${#__flow_list} < 60000)); then continue; fi
      timeout 10 scontrol update "JobId=${__flow_list#,}" Dependency=
      # The command is missing here, or the controller is busy. Further calls would do no good.
      if (($? >= 124)); then : >"$__flow_off" && exit; fi
      __flow_list=''
    done
  )
}
