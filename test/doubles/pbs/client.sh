#!/usr/bin/env bash
# A TEST DOUBLE of PBS's commands, linked under each of their names. It hands the call to server.mjs,
# and is written in bash because that starts in a tenth of Node's time.
program=${0##*/}
if [[ $1 == --version ]]; then
  echo "pbs_version = 23.06.06"
  exit
fi
if ! { read -r port secret <"${0%/*}/../address" && exec 3<>"/dev/tcp/127.0.0.1/$port"; } 2>/dev/null; then
  printf 'Connection refused\n%s: cannot connect to server head (errno=15010)\n' "$program" >&2
  exit 162
fi
printf '%s\0' $(($# + 5)) "$secret" "$PWD" "$PATH" "$program" "$@" >&3
IFS= read -r -d '' -u 3 reply || exit 255
printf %s "${reply#* }" >&2
cat <&3
exit "${reply%% *}"
