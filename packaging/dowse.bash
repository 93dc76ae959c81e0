# bash completion for dowse. Subcommands, flags, choices and instruments come from the program, so none goes stale.

# Prints the candidates. With none, bash offers files.
_dowse_candidates() {
    local dowse=$1 current=$2 previous=$3 subcommands subcommand='' i
    subcommands=$("$dowse" --help | sed -n '/^Subcommands/,/^$/s/^  \([a-z]*\) .*/\1/p')
    ((COMP_CWORD > 1)) && subcommand=$(grep -xFe "${COMP_WORDS[1]}" <<<"$subcommands")
    for ((i = 1; i < COMP_CWORD - 1; i++)); do
        [[ ${COMP_WORDS[i]} == -- ]] && return
    done
    case $subcommand:$previous in
    :-p | :-W | record:-p | record:--process) ps -eo comm= && ps -eo pid= ;;
    run:--pid) ps -eo pid= ;;
    *:-- | :-c | record:-c | record:--command) compgen -c -- "$current" ;;
    ?*:-i | ?*:--instrument) "$dowse" record --list | sed -n 's/^  \([a-z][a-z0-9-]*\) .*/\1/p' ;;
    ?*:--format | ?*:--view | ?*:--measure | ?*:--input)
        "$dowse" "$subcommand" "$previous" '' 2>&1 | sed -n 's/.*it is one of //p' | tr , '\n'
        ;;
    *)
        if [[ $current == -* ]]; then
            echo --help
            "$dowse" $subcommand --help | grep -oE '^ +-[^ ,]+(, -[^ ,]+)*' | tr , '\n'
        else
            ((COMP_CWORD == 1)) && echo "$subcommands"
        fi
        ;;
    esac
}

# A process's name is anybody's text, so it is compared and never expanded.
_dowse() {
    local word
    COMPREPLY=()
    while read -r word; do
        [[ -n $word && $word == "$2"* ]] && COMPREPLY+=("$(printf %q "$word")")
    done < <(_dowse_candidates "${1/#\~\//$HOME/}" "$2" "$3" 2>/dev/null | sed 's/^ *//' | sort -u)
    return 0
}
complete -o default -F _dowse dowse
