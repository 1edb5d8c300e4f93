# Completion for flow. In ~/.bashrc:  eval "$(flow completion bash)"
_flow() {
  local word=$2 kind line words
  local -a typed
  # COMP_WORDS is cut at every = and :, so the line is split again.
  read -ra typed <<< "${COMP_LINE:0:COMP_POINT}"
  [[ ${COMP_LINE:COMP_POINT-1:1} == ' ' ]] && typed+=('')
  COMPREPLY=()
  {
    read -r kind
    while IFS=$'\t' read -r line _; do
      [[ $line == "$word"* ]] && COMPREPLY+=("$line")
    done
  } < <("${1/#\~/$HOME}" __complete -- "${typed[@]:1}" 2> /dev/null)
  case $kind in
    files) compopt -o default ;;
    names) compopt -o nospace ;;
    folders) compopt -o dirnames ;;
    pipelines)
      # Where no pipeline fits, the word may be the path of an output.
      compopt -o filenames -o default
      mapfile -t words < <(compgen -d -- "$word"; compgen -f -X '!*.yaml' -- "$word"; compgen -f -X '!*.yml' -- "$word")
      COMPREPLY+=("${words[@]}")
      ;;
  esac
}
complete -F _flow flow
