"""Compute devices, and the worker processes that alone touch them."""

from ckrepo import Action, hookimpl


@hookimpl
def ck_actions() -> list[Action]:
    return [Action("list", f"{__name__}.listing:list_devices", "device", f"{__name__}.listing:show_devices", ("ls",))]
