#compdef flow
# Completion for flow. In ~/.zshrc, after compinit:  eval "$(flow completion zsh)"
_flow() {
  local -a lines choices suffix
  lines=("${(@f)$(${(Q)~words[1]} __complete -- "${(@Q)words[2,CURRENT]}" 2> /dev/null)}")
  choices=("${(@)${(@)lines[2,-1]//:/\\:}/$'\t'/:}")
  [[ $PREFIX == --*=* ]] && compset -P 1 '*='
  [[ $lines[1] == values ]] && compset -P 1 '*='
  [[ $lines[1] == names ]] && suffix=(-S '')
  (( $#choices )) && _describe flow choices "${suffix[@]}"
  case $lines[1] in
    files) _files ;;
    folders) _files -/ ;;
    pipelines) _files -g '*.(yaml|yml)' ;;
  esac
  (( compstate[nmatches] ))
}
if [[ $funcstack[1] == _flow ]]; then _flow "$@"; else compdef _flow flow; fi
