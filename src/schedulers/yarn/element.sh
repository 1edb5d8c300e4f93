# shellcheck shell=bash disable=SC2034
# What each container runs. plan.ts adds the lines that name the wrapper for each submission.

# YARN ends a container by signalling its process group, with KILL a moment after TERM, and a task
# has a group of its own. So a guard in a third group outlives the wrapper, and ends what is left of
# the container's session.
guard() {
  local stat session
  [[ $OSTYPE == linux* ]] && read -r stat 2>/dev/null </proc/$$/stat || return 0
  read -r _ _ _ session _ <<<"${stat##*) }"
  ((session == $$ || session == PPID)) || return 0
  set -m
  (
    tail --pid=$$ -f /dev/null || exit
    for _ in 1 2 3; do # a process may fork during a pass
      found=''
      for file in /proc/[0-9]*/stat; do
        read -r stat <"$file" || continue
        [[ $stat == *" $session "* && ${stat%% *} != "$BASHPID" ]] || continue
        [[ ${stat##*) } == [!Z]" "+([0-9])" "+([0-9])" $session "* ]] && found=1 && kill -KILL "${stat%% *}"
      done
      [[ $found ]] || break
    done
  ) </dev/null &>/dev/null &
  set +m
}

# run WORKDIR OUTPUT_PREFIX OUTPUT_SUFFIX WRAPPER...
run() {
  # The master knows this status.
  [[ -w $1 && -r $4 ]] && : >>"$2$element$3" || exit 97
  guard
  exec "$BASH" "${@:4}" "$element" >>"$2$element$3" 2>&1
}

submission=${FLOW_ELEMENT%.*} element=${FLOW_ELEMENT#*.}
unset FLOW_ELEMENT
# The submitter's own copy is not for the containers' account to read.
export FLOW_ENVIRONMENT=$PWD/flow-environment
