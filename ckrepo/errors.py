"""The one family of expected failures. `access()` turns them into return codes."""

import errno
from collections.abc import Iterable
from typing import Any

NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_MOST_NAMES_LISTED = 12


class CkError(Exception):
    """A failure that the user can act on. Its text gives the bad value and the next step."""

    code = 1


class NotFoundError(CkError):
    """No such entry, module or repository."""

    code = 16


class AlreadyExistsError(CkError):
    """The name is taken. CK gives this the same number as a missing entry."""

    code = 16


class VerdictError(CkError):
    """The action finished, and its full result holds bad news: a failed point, a slow-down, damage."""

    def __init__(self, message: str, *, code: int, result: dict[str, Any]) -> None:
        super().__init__(message)
        self.code = code
        self.result = result


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that this one could be a slip for."""
    from difflib import get_close_matches

    by_folded_case = {choice.casefold(): choice for choice in sorted(known) if choice != name}
    found = get_close_matches(name.casefold()[:200], by_folded_case, n=1)
    return by_folded_case[found[0]] if found else None


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, those that contain it, or else all."""
    choices = sorted(set(known))
    containing = [one for one in choices if len(name) > 2 and one != name and name.casefold() in one.casefold()]
    if near := nearest(name, choices) or (containing[0] if len(containing) == 1 else None):
        return f"; did you mean {near!r}?"
    choices = containing or choices
    if not choices:
        return ""
    more = ", ..." if len(choices) > _MOST_NAMES_LISTED else ""
    return f"; choose from {', '.join(choices[:_MOST_NAMES_LISTED])}{more}"


def describe_os_error(error: OSError) -> str:
    """An operating-system error as `path: cause`."""
    cause = error.strerror or str(error)
    return f"{error.filename}: {cause}" if error.filename else cause
