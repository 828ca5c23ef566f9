"""Shell completion. The shell's script only asks `ck-lite` what can follow the line typed so far."""

import typing
from typing import Any, Literal

from ckrepo import CkError, Target
from ckrepo.lookup import list_entries
from ckrepo.registry import registry, signature_of
from ckrepo.request import COMMON

# Bash breaks words at : and =, so each reply loses what precedes the last of them.
_BASH = """\
_ck_lite() {
    local line=${COMP_LINE:0:COMP_POINT} reply
    local word=${line##* }
    local typed=${word%"${word##*[:=]}"}
    COMPREPLY=()
    while IFS= read -r reply; do
        printf -v reply %q "${reply#"$typed"}"
        [[ $reply == *[:=] ]] || reply+=' '
        COMPREPLY+=("$reply")
    done < <(ck-lite completion --line="$line" 2>/dev/null)
}
complete -o nospace -o default -F _ck_lite ck-lite"""

_ZSH = """\
_ck_lite() {
    local -a replies=(${(f)"$(ck-lite completion --line="${words[1,CURRENT]}" 2>/dev/null)"})
    compadd -S '' -- ${(M)replies:#*[:=]}
    compadd -- ${replies:#*[:=]}
    (( ${#replies} )) || { compset -P '*='; _files }
}
compdef _ck_lite ck-lite"""

_FISH = "complete -c ck-lite -a '(ck-lite completion --line=(commandline -cp) 2>/dev/null)'"


def completion(*, shell: Literal["bash", "zsh", "fish"] = "bash", line: str | None = None) -> dict[str, Any]:
    """Print a shell's completion script. Load it with `source <(ck-lite completion --shell=bash)`.

    Args:
        shell: The shell.
        line: Print the words that can end this command line instead; the scripts use it.
    """
    if line is None:
        return {"text": {"bash": _BASH, "zsh": _ZSH, "fish": _FISH}[shell]}
    *before, word = line.split(" ")
    try:
        candidates = _candidates([word for word in before if word][1:], word)
    except CkError:
        candidates = []
    return {"text": "\n".join(sorted({candidate for candidate in candidates if candidate.startswith(word)}))}


def _candidates(before: list[str], word: str) -> list[str]:
    if not before or before == ["help"]:
        return [action.name for _, action in registry().actions()]
    if word.startswith("-"):
        cids = [earlier for earlier in before[1:] if not earlier.startswith(("-", "@"))]
        action = registry().find_action(before[0], Target.parse(cids[0]).module if cids else "")
        flags = [*signature_of(action).flags.values(), *COMMON.flags.values()]
        if "=" not in word:
            return [flag.spelling + ("" if flag.is_switch else "=") for flag in flags]
        choices = [flag for flag in flags if typing.get_origin(flag.kind) is Literal]
        return [f"{flag.spelling}={choice}" for flag in choices for choice in typing.get_args(flag.kind) if choice]
    if ":" in word:
        prefix = word.rpartition(":")[0]
        return [f"{prefix}:{entry.name}" for entry in list_entries(Target.parse(f"{prefix}:"))]
    modules = {action.module for action in registry().actions_named(before[0])}
    return [f"{module}:" for module in (registry().modules() if None in modules else modules)]
