#!/usr/bin/env bash
# A TEST DOUBLE of LSF's commands, linked under each of their names. It hands the call to daemon.mjs.
# In bash, since it starts in a tenth of Node's time.
program=${0##*/}
ending=
[[ $program == bsub ]] && ending=". Job not submitted."
fail() { echo "$1$ending" >&2; exit 255; }

# Like the real bsub, it repeats a request that timed out, and each copy can become a job.
for ((tries = ${LSB_NTRIES:-3}; tries > 0; tries--)); do
  { read -r port secret <"${0%/*}/../address" && exec 3<>"/dev/tcp/127.0.0.1/$port"; } 2>/dev/null ||
    fail "Connection refused by server"
  {
    printf '%s\0' "$secret" "$PWD" "${TZ-}" $(($# + 1)) "$program" "$@"
    [[ $program == bsub ]] && env -0
    printf '\0'
  } >&3
  if IFS= read -r -d '' -t "${LSB_API_RECVTIMEOUT:-30}" -u 3 reply; then
    printf %s "${reply#* }" >&2
    cat <&3
    exit "${reply%% *}"
  fi
  ((tries > 1)) && echo "batch system daemon not responding ... still trying" >&2
done
fail "Failed in an LSF library call: Communication time out"
