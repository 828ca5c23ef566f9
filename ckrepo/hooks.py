"""The core's two hooks. `ckrepo_modules.hooks` holds those that the modules call.

Every hook only registers things. Where it takes an object, the text "package.module:name" will do,
and is imported on first use.
"""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from ckrepo.actions import Action

PROJECT = "ck_lite"

hookspec = pluggy.HookspecMarker(PROJECT)
hookimpl = pluggy.HookimplMarker(PROJECT)


@hookspec
def ck_actions() -> "Iterable[Action]":
    """Return the plugin's actions."""
    raise NotImplementedError


@hookspec
def ck_modules() -> Mapping[str, object]:
    """Return module name -> the `EntryKind` class that stores its entries."""
    raise NotImplementedError
