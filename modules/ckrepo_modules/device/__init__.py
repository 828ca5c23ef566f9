"""Compute devices, and the worker processes that alone touch them."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    listing = f"{__name__}.action:"
    return [Action("list", listing + "list_devices", "device", listing + "show_devices", ("ls",), no_entries=True)]
