"""`access()`: the one door to every action."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from ckrepo.actions import Action, resolve
from ckrepo.changes import announce_change
from ckrepo.command_line import parse_command, wants_json
from ckrepo.documents import strict_json
from ckrepo.errors import NO_ROOM, CkError, VerdictError, describe_os_error
from ckrepo.files import write_atomically
from ckrepo.heavy_hitters import format_heavy_hitters
from ckrepo.registry import load_from_plugin, refresh_registry, registry
from ckrepo.release import VERSION
from ckrepo.request import CommonFlags, call_action, normalise_keys, read_common_flags, read_target
from ckrepo.settings import load_settings
from ckrepo.terminal import printable, say
from ckrepo.timers import collect_timers, timer
from ckrepo.values import split_words


def version(_request: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """ck-lite's version, in the form that CK gives its own."""
    return {"return": 0, "version_str": VERSION, "version": VERSION.split(".")}


def access(request: Mapping[str, Any] | Sequence[str] | str) -> dict[str, Any]:
    """Run an action, given as a dict or as a command line.

    The result holds `return`, which is 0 on success and otherwise comes with `error`.
    Nothing is printed on stdout unless the request has `out`.
    """
    return serve(request, default_out="", started=time.perf_counter())


def perform(request: Mapping[str, Any]) -> dict[str, Any]:
    """As `access`, but an error is raised."""
    refresh_registry()
    request = normalise_keys(request)
    try:
        return _perform(request, read_common_flags(request), time.perf_counter())[1]
    except OSError as error:
        raise CkError(describe_os_error(error)) from error


def serve(request: Mapping[str, Any] | Sequence[str] | str, *, default_out: str, started: float) -> dict[str, Any]:
    out = default_out
    try:
        refresh_registry()
        if not isinstance(request, Mapping):
            words = _split(request)
            out = "json" if wants_json(words) else out
            request = parse_command(words)
        request = normalise_keys(request)
        out = "json" if request.get("out") == "json" else out
        flags = read_common_flags(request)
        out = flags.out or out
        action, result = _perform(request, flags, started)
        _present(action, result, flags, out)
        return result
    except BrokenPipeError:
        raise
    except CkError as error:
        failure = {"return": error.code, "error": str(error)}
    except OSError as error:
        advice = "; make room and try again" if error.errno in NO_ROOM else ""
        failure = {"return": 1, "error": describe_os_error(error) + advice}
    finally:
        announce_change()
    if out == "json":
        print(strict_json(failure))
    elif out:
        say(f"error: {failure['error']}")
    return failure


def _split(command: Sequence[str] | str) -> list[str]:
    if isinstance(command, list | tuple):
        return [str(word) for word in command]
    if not isinstance(command, str):
        raise CkError(f"access() takes a dict or a command line, not a {type(command).__name__}")
    return split_words(command)


def _perform(request: Mapping[str, Any], flags: CommonFlags, started: float) -> tuple[Action, dict[str, Any]]:
    if not request.get("action"):
        raise CkError("the request has no 'action'; the action 'help' lists them")
    target = read_target(request)
    action = registry().find_action(str(request["action"]), target.module, generic=flags.common_func)
    with collect_timers(fine_grained=flags.fine_grained) as timers:
        if action.prepare:
            load_from_plugin(action.prepare, action.name)()
        function = load_from_plugin(action.function, action.name)
        timers.add("start-up", time.perf_counter() - started)
        try:
            with timer(action.name):
                result = {"return": 0, **call_action(action, function, target, request)}
        except VerdictError as verdict:
            result = {"return": verdict.code, "error": str(verdict), **verdict.result}
    if flags.stats:
        result["stats"] = {"elapsed": time.perf_counter() - started, "rows": timers.rows()[: flags.stats]}
    return action, result


def _as_json(action: Action, result: dict[str, Any]) -> str:
    try:
        return strict_json({key: value for key, value in result.items() if key not in action.python_only})
    except TypeError as error:
        raise CkError(
            f"{action.function} returned what cannot be printed: {error}; list its key in `python_only`"
        ) from error


def _present(action: Action, result: dict[str, Any], flags: CommonFlags, out: str) -> None:
    if not out:
        return
    if out == "json":
        print(_as_json(action, result))
    elif out == "json_file" and flags.out_file:
        write_atomically(flags.out_file, f"{_as_json(action, result)}\n".encode())
    elif text := resolve(action.show)(result) if action.show else _as_json(action, result):
        print(printable(text), flush=True)
    if flags.stats:
        table = format_heavy_hitters(result["stats"]["rows"], flags.wrap or load_settings().wrap)
        text = f"\nTotal elapsed time: {result['stats']['elapsed']:,.3f} sec.\n{table}"
        (print if out == "con" else say)(text)
    if result["return"] and out != "json":
        say(f"error: {result['error']}")
