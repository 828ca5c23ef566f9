"""Sharing: zip archives, and repositories from a path, an archive or git."""

from ckrepo import Action, hookimpl

_REPOS = f"{__name__}.repositories:"
_ADD = f"{__name__}.add:"
_PACK = f"{__name__}.zip:"
_UNPACK = f"{__name__}.unzip:"
_PULL = f"{__name__}.pull:"
_PATH = "ckrepo_modules.entry.queries:show_path"


@hookimpl
def ck_actions() -> list[Action]:
    return [
        Action("zip", _PACK + "zip_", show=_PACK + "show"),
        Action("unzip", _UNPACK + "unzip", show=_UNPACK + "show"),
        Action("add", _ADD + "add", "repo", show=_PATH),
        Action("pull", _PULL + "pull", "repo", show=_PULL + "show"),
        Action("list", _REPOS + "list_", "repo", show=_REPOS + "show_list", aliases=("ls", "search"), no_entries=True),
        Action("ren", _REPOS + "rename", "repo", show=_PATH, aliases=("rename", "mv", "move")),
        Action("find", _REPOS + "find", "repo", show=_PATH),
        Action("load", _REPOS + "load", "repo", show="ckrepo_modules.entry.queries:show_meta"),
        Action("rm", _REPOS + "remove", "repo", show=_REPOS + "show_removed", aliases=("remove", "delete")),
    ]
