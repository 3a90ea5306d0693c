# Completion for cldevctl. Commands and options come from its help, so that they cannot fall behind.

# The ids in a listing: `devices` or `leases`.
_cldevctl_ids() {
    "$1" "$2" 2>/dev/null | awk '$1 ~ /^[a-z]*[0-9]+$/ { print $1 }'
}

# What can stand for a placeholder of the help, such as DEVICE.
_cldevctl_values() {
    case $2 in
    *DEVICE*) _cldevctl_ids "$1" devices ;;
    *ID*) _cldevctl_ids "$1" leases ;;
    *slurm) echo slurm ;;
    N\|all) echo all ;;
    esac
}

_cldevctl() {
    local cur prev words cword split help offers i
    _init_completion -s || return
    if ((cword == 1)); then
        offers="--help --version $("$1" --help | awk '/^  [a-z]+ +[A-Z]/ { print $1 }')"
        mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$cur")
        return
    fi

    help=$("$1" "${words[1]}" --help 2>/dev/null) || return
    local option placeholder
    local -A takes=()
    while read -r option placeholder; do
        takes[$option]=$placeholder
    done < <(sed -nE 's/^  (-., )?(--[a-z-]+) ([A-Z][A-Za-z|]*)?.*/\2 \3/p' <<<"$help")
    local options=${!takes[*]}
    takes[-r]=${takes[--require]-}

    # The options of `run` end at its command, which then completes itself. Bash splits at "=".
    for ((i = 2; i <= COMP_CWORD; i++)); do
        [[ ${words[1]} == run ]] || break
        if [[ ${COMP_WORDS[i]} == -- ]] && ((i < COMP_CWORD)); then
            _command_offset $((i + 1))
            return
        elif [[ ${COMP_WORDS[i]} != -* ]]; then
            _command_offset "$i"
            return
        elif [[ ${takes[${COMP_WORDS[i]}]-} ]]; then
            ((i++))
            while [[ ${COMP_WORDS[i]-} == = || ${COMP_WORDS[i + 1]-} == = ]]; do ((i++)); done
        fi
    done

    if [[ $prev && ${takes[$prev]-} ]]; then
        offers=$(_cldevctl_values "$1" "${takes[$prev]}")
    elif [[ $cur == -* && $split != true ]]; then
        offers=$options
    else
        offers=$(_cldevctl_values "$1" "${help%%$'\n'*}")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "$cur")
}

complete -F _cldevctl cldevctl
