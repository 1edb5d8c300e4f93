#!/bin/bash
# The `work` command that test pipelines run. It notes its start and end in the trace, waits while the test holds
# it, and fails if the test says so. It is copied into each project's rig/bin, and so is on the tasks' PATH.
rig=${0%/bin/*}
task=${FLOW_TASK//\//%2F}

# Where hosts cannot safely append to one file, $WORK_TRACE is a server that does it for them.
note() {
  if [[ -z ${WORK_TRACE-} ]]; then
    echo "$1	$FLOW_TASK" >>"$rig/trace"
  else
    { printf '%s\n' "$rig/trace" "$1	$FLOW_TASK" >&0 && read -r _; } <>"$WORK_TRACE"
  fi
}

note start

# `read -t` on a pipe that stays empty waits without starting a process each time.
if [[ -e $rig/hold/$task || -e $rig/hold/$FLOW_JOB ]]; then
  exec 9<> <(:)
  while [[ -e $rig/hold/$task || -e $rig/hold/$FLOW_JOB ]]; do read -rt 0.2 -u 9; done
fi

code=0
for file in "$rig/fail/$task" "$rig/fail/$FLOW_JOB"; do
  if [[ -e $file ]]; then
    read -r code <"$file"
    echo "$FLOW_TASK was told to fail" >&2
    break
  fi
done

note end
exit "$code"
