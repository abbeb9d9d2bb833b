"""`triage completion`: a completion script, made from the parser so that the two cannot differ."""

from argparse import ArgumentParser, Namespace

HELP = "print the completion script for bash or zsh"
EXAMPLE = 'eval "$(triage completion bash)"    # in ~/.bashrc; the same with zsh in ~/.zshrc'

_FUNCTION = """_triage() {{
    local current="${{COMP_WORDS[COMP_CWORD]}}" previous="${{COMP_WORDS[COMP_CWORD-1]}}" choices="" flags=""
    case "${{COMP_WORDS[1]}}" in
{flags}
    esac
    case "${{COMP_WORDS[1]}} $previous" in
        {with_repro}) choices="{repros}" ;;
        "completion completion") choices="bash zsh" ;;
        *" --template") choices="tt-metal pytorch" ;;
{choices}
        *" --devices") choices="all" ;;
        *" --vendor") choices="{vendors}" ;;
    esac
    if [ "$COMP_CWORD" -eq 1 ]; then
        choices="{commands} --help --version"
    elif [[ "$current" == -* ]]; then
        choices="$flags"
    fi
    COMPREPLY=($(compgen -W "$choices" -- "$current"))
}}
complete -o default -F _triage triage triage-console"""
_ZSH_PRELUDE = """(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
autoload -Uz bashcompinit && bashcompinit"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh"))


def run(arguments: Namespace) -> int:
    from triage.cli.parser import build_parser, flags_of
    from triage.devices.vendors import NO_VENDOR, VENDORS
    from triage.model.search_table import plain_searches
    from triage.planning.catalog import find_repros
    from triage.planning.options import OPTIONS

    parsers = build_parser()[1]
    if arguments.shell == "zsh":
        print(_ZSH_PRELUDE)
    script = _FUNCTION.format(
        flags="\n".join(
            f'        {name}) flags="{" ".join(flags_of(each))}" ;;' for name, each in parsers.items()
        ),
        with_repro=" | ".join(f'"{name} {name}"' for name in ("run", *plain_searches())),
        choices="\n".join(
            f'        *" --{option.key}") choices="{" ".join(option.choices)}" ;;'
            for option in OPTIONS
            if option.is_flag and option.choices
        ),
        repros=" ".join(repro.name for repro in find_repros() if repro.shipped),
        vendors=" ".join([*VENDORS, NO_VENDOR]),
        commands=" ".join(parsers),
    )
    print(script)
    return 0
