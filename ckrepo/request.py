"""A request's keys, checked and turned into the arguments of an action."""

import inspect
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from ckrepo.actions import Action, OtherKeys, Signature, read_signature, spell_flag
from ckrepo.entries import Entry
from ckrepo.errors import CkError, nearest, suggest
from ckrepo.heavy_hitters import DEFAULT_ROWS
from ckrepo.lookup import find_entry
from ckrepo.names import Target, module_name
from ckrepo.registry import registry, signature_of
from ckrepo.values import Count, convert, to_integer

ADDRESS_KEYS = ("action", "cid", "repo_uoa", "module_uoa", "data_uoa")


def _to_row_count(value: Any) -> int:
    if isinstance(value, bool) or value in ("yes", "no", ""):
        return DEFAULT_ROWS if value in (True, "yes") else 0
    if (count := to_integer(value)) < 0:
        raise ValueError("expected a number of rows")
    return count


class CommonFlags(NamedTuple):
    """Flags that every action takes.

    Args:
        out: con prints text, json prints the returned dict, json_file saves it.
        out_file: The file for --out=json_file.
        stats: Show where the time went: the ten costliest rows, or N with --stats=N.
        fine_grained: Add source positions and Misc Timers to the timers.
        wrap: The length at which cells of the timers' table wrap.
        quiet: Accepted as in CK. Nothing asks a question but rm, which takes --force.
        common_func: Use the plain entry action, not the module's own.
    """

    out: Literal["", "con", "json", "json_file"] = ""
    out_file: Path | None = None
    stats: Annotated[int, _to_row_count] = False  # so it is a switch, and takes a number only with =
    fine_grained: bool = False
    wrap: Count | None = None
    quiet: bool = False
    common_func: bool = False


COMMON = read_signature(CommonFlags)


def normalise_keys(request: Mapping[str, Any]) -> dict[str, Any]:
    """`-` and `_` are alike in a key, and None is the same as leaving it out."""
    return {str(key).replace("-", "_"): value for key, value in request.items() if value is not None}


def read_target(request: Mapping[str, Any]) -> Target:
    named = Target.parse(convert(request.get("cid", ""), str, "cid"))
    repo, module, name = (convert(request.get(key, ""), str, key) for key in ADDRESS_KEYS[2:])
    return Target(repo or named.repo, module_name(module) or named.module, name or named.name)


def read_common_flags(request: Mapping[str, Any]) -> CommonFlags:
    flags = CommonFlags(**_convert_flags(COMMON, request))
    if flags.out == "json_file" and flags.out_file is None:
        raise CkError("--out=json_file needs --out-file=FILE")
    return flags


def advise_on_flag(flag: str, known: Collection[str], module: str, otherwise: str | None = None) -> str:
    """The end of a message about an unknown flag: the module's actions that have it, or else the nearest known one."""
    owners = {
        action.name: own.is_required
        for action in registry().builtin_actions(module)
        for own in signature_of(action).flags.values()
        if own.spelling == flag
    }
    if owners:  # an action that cannot do without the flag is probably the one that was meant
        return f"; {flag} is a flag of {', '.join(list(filter(owners.get, owners)) or owners)}"
    return suggest(flag, known) if otherwise is None or nearest(flag, known) else otherwise


def call_action(action: Action, function: Any, target: Target, request: Mapping[str, Any]) -> Mapping[str, Any]:
    signature = read_signature(function)
    known = {*ADDRESS_KEYS, *COMMON.flags, *signature.flags}
    rest = {key: value for key, value in request.items() if key not in known}
    if "cids" in rest:
        names = ",".join(convert(rest["cids"], list[str], "cids"))
        meant = action.second_name
        advice = f"did you mean {spell_flag(meant)}={names}?" if meant else "flags start with --"
        raise CkError(f"{action.name} takes one name, but got {names!r} too; {advice}")
    if rest and not signature.takes_rest:
        flag, flags = spell_flag(next(iter(rest))), [spell_flag(key) for key in known if key not in ADDRESS_KEYS]
        raise CkError(f"{action.name} has no flag {flag}{advise_on_flag(flag, flags, target.module)}")
    for own in signature.flags.values():
        if own.is_required and own.key not in request:
            raise CkError(f"{action.name} needs {own.spelling}: {own.help}")
    arguments = _convert_flags(signature, request)
    for name, group in signature.groups.items():
        arguments[name] = group(**_convert_flags(signature, request, name))
    if signature.other_keys:
        arguments[signature.other_keys], rest = OtherKeys(rest, {key: key in request for key in known}), {}
    if rest and (clash := rest.keys() & inspect.signature(function).parameters.keys()):
        raise CkError(f"{action.name} has no flag {spell_flag(clash.pop())}")
    target = target._replace(module=target.module or action.module or "")
    subject = [] if signature.subject is None else [find_entry(target) if signature.subject is Entry else target]
    result: Mapping[str, Any] = function(*subject, **arguments, **rest)
    return result


def _convert_flags(signature: Signature, request: Mapping[str, Any], group: str | None = None) -> dict[str, Any]:
    return {
        flag.parameter: convert(request[key], flag.kind, flag.spelling)
        for key, flag in signature.flags.items()
        if key in request and flag.group == group
    }
