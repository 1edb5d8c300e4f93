# shellcheck shell=bash disable=SC2034,SC2154,SC2317
# Defines a function only when it is first called, since bash takes longer to parse the whole
# wrapper than to run a short task. script.ts puts such functions after the wrapper's last command,
# and in their place puts one-line functions that call load_part.

# Bash's own descriptor for this file still works after the file is moved or deleted.
WRAPPER_TEXT=/proc/$$/fd/255
if [[ ! $WRAPPER_TEXT -ef $0 ]]; then WRAPPER_TEXT=$STEP_FOLDER/wrapper.sh; fi

# load_part SKIPPED COUNT: runs these lines of the wrapper.
load_part() {
  local lines IFS=''
  if ! mapfile -s "$1" -n "$2" lines <"$WRAPPER_TEXT" || ((${#lines[@]} != $2)); then exit 1; fi
  eval "${lines[*]}"
}
