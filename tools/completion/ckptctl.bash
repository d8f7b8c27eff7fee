# shellcheck shell=bash
# The commands and options come from ckptctl's own help, so they cannot drift from it.

_ckptctl() {
    local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}
    local commands each command='' socket=() i
    commands=$("$1" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')
    for ((i = 1; i < COMP_CWORD; i++)); do
        each=${COMP_WORDS[i]}
        [[ $each != --socket ]] || socket=(--socket "${COMP_WORDS[i + 1]}")
        [[ -n $command || $'\n'$commands$'\n' != *$'\n'"$each"$'\n'* ]] || command=$each
    done

    COMPREPLY=()
    if [[ $previous == --cluster ]]; then
        # Not through compgen -W, which would expand a name that somebody else has chosen.
        while IFS= read -r each; do
            [[ $each != "$word"* ]] || COMPREPLY+=("$(printf %q "$each")")
        done < <("$1" "${socket[@]}" status 2>/dev/null | sed -n 's/^Cluster \(.*\), policy.*/\1/p')
    elif [[ $previous == --socket || ($command == replay && $word != -*) ]]; then
        compopt -o default 2>/dev/null || true
    elif "$1" ${command:+"$command"} --help | grep -q -e "^  $previous [A-Z]"; then
        return 0
    elif [[ -z $command && $word != -* ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$word")
    else
        mapfile -t COMPREPLY < <(compgen -W "$("$1" ${command:+"$command"} --help |
            sed -n 's/^  \(--[a-z-]*\) .*/\1/p')" -- "$word")
    fi
}

complete -F _ckptctl ckptctl
