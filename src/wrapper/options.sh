# shellcheck shell=bash
# The submitter's options and functions, and whatever a BASH_ENV file set, are for the task alone.
set +aeuvxCET +o pipefail +o posix -f
shopt -u expand_aliases nocasematch failglob
export -n SHELLOPTS BASHOPTS
unset -f cd command echo exec kill mapfile printf read times trap true type wait
unset -v TMOUT
trap - DEBUG ERR EXIT RETURN
IFS=$' \t\n'
