"""The actions that work on entries of any module."""

from ckrepo import Action, hookimpl

_READ = f"{__name__}.queries:"
_WRITE = f"{__name__}.edits:"


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action("add", _WRITE + "add", show=_READ + "show_path"),
        Action("load", _READ + "load", show=_READ + "show_meta"),
        Action("update", _WRITE + "update", show=_READ + "show_path"),
        Action("rm", _WRITE + "remove", show=_WRITE + "show_removed", aliases=("remove", "delete")),
        Action("cp", _WRITE + "copy", show=_READ + "show_path", aliases=("copy",)),
        Action("mv", _WRITE + "move", show=_READ + "show_path", aliases=("move",)),
        Action("ren", _WRITE + "move", show=_READ + "show_path", aliases=("rename",)),
        Action("find", _READ + "find", show=_READ + "show_path"),
        Action("list", _READ + "list_", show=_READ + "show_list", aliases=("ls",), python_only=("whole_names",)),
        Action("search", _READ + "search", show=_READ + "show_list", python_only=("whole_names",)),
    ]
