# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Makes and removes the private $TMPDIR of a job that has `scratch: true`.
# Only for: row_scratch

# Sets $run_scratch. The folder above it may depend on the task's environment, so a subshell with
# that environment makes it.
make_scratch() {
  run_scratch=$(
    __flow_rest=$row_scratch_parent __flow_parent='' __flow_path=$PATH
    set_task_environment
    # Variables in the site's path are put in by hand, since eval would run whatever else it holds.
    while [[ $__flow_rest =~ \$([A-Za-z_][A-Za-z0-9_]*)|\$\{([A-Za-z_][A-Za-z0-9_]*)\} ]]; do
      __flow_name=${BASH_REMATCH[1]}${BASH_REMATCH[2]}
      if [[ -z ${!__flow_name} ]]; then
        builtin echo "flow: the site's \"scratch\" uses \$$__flow_name, which is not set here" >&2
        exit 1
      fi
      __flow_parent+=${__flow_rest%%"${BASH_REMATCH[0]}"*}${!__flow_name}
      __flow_rest=${__flow_rest#*"${BASH_REMATCH[0]}"}
    done
    __flow_parent+=$__flow_rest
    __flow_parent=${__flow_parent:-${TMPDIR:-/tmp}}
    if [[ $__flow_parent != /* ]]; then __flow_parent=$PWD/$__flow_parent; fi
    PATH=$__flow_path
    command mkdir -p -- "$__flow_parent" && command mktemp -d "$__flow_parent/flow.XXXXXXXX"
  ) && [[ $run_scratch == */flow.???????? ]] && return 0
  run_scratch=''
  echo "flow: cannot make the folder for \"scratch\" on $HOSTNAME" >&2
  return 1
}

remove_scratch() (
  trap '' TERM INT HUP USR1 USR2
  if command rm -rf -- "$run_scratch" 2>/dev/null; then exit; fi
  # Some programs leave folders that may not be written to.
  command chmod -R u+rwX -- "$run_scratch"
  command rm -rf -- "$run_scratch"
)
