# bash completion for dowse. Flags come from --help, and instruments from the library, so neither goes stale.
_dowse() {
    local dowse=$1 current=$2 previous=$3 subcommand= words=
    local subcommands="record report diff ui cc run"
    [[ $COMP_CWORD -gt 1 && " $subcommands " == *" ${COMP_WORDS[1]} "* ]] && subcommand=${COMP_WORDS[1]}
    case $subcommand:$previous in
    :-p | :-W | record:-p | *:--process | *:--pid) words=$(ps -eo comm=,pid= 2>/dev/null) ;;
    *:-- | :-c | record:-c)
        mapfile -t COMPREPLY < <(compgen -c -- "$current")
        return
        ;;
    ?*:-i | *:--instrument) words=$("$dowse" record --list 2>/dev/null | sed -n 's/^  \([a-z][a-z0-9-]*\) .*/\1/p') ;;
    *)
        if [[ $current == -* ]]; then
            words=$("$dowse" $subcommand --help 2>/dev/null | grep -oE '^ +(-[A-Za-z],? *)?(--[a-z-]+)?' | tr -d ,)
        elif [[ $COMP_CWORD -eq 1 ]]; then
            words=$subcommands
        fi
        ;;
    esac
    # A process's name is anybody's text, so it is compared and never expanded.
    local word
    COMPREPLY=()
    while read -r word; do
        [[ -n $word && $word == "$current"* ]] && COMPREPLY+=("$(printf %q "$word")")
    done < <(tr -s ' ' '\n' <<<"$words" | sort -u)
    return 0
}
complete -o default -F _dowse dowse
