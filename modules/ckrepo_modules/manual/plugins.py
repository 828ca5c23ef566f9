"""`list module`: who provides what."""

from typing import Any

from ckrepo import Target
from ckrepo.lookup import list_entries
from ckrepo.names import matches, module_uid
from ckrepo.registry import registry
from ckrepo.terminal import format_table
from ckrepo_modules.manual.help import title_of


def list_modules(target: Target) -> dict[str, Any]:
    """List the modules, and what each plugin provides."""
    provided: dict[str, dict[str, list[str]]] = {}
    for plugin, action in registry().actions():
        provided.setdefault(plugin, {}).setdefault("actions", []).append(title_of(action))
    for hook, table in registry().providers().items():
        for name, plugin in table.items():
            provided.setdefault(plugin, {}).setdefault(hook.removeprefix("ck_").replace("_", " "), []).append(name)
    plugins = [
        {"name": name, "package": package, "state": _state(name), "provides": provided.get(name, {})}
        for name, package in registry().packages.items()
    ]
    modules = registry().modules() | {entry.name for entry in list_entries(Target(target.repo, "module"))}
    listed = [name for name in sorted(modules) if matches(target.name, name)]
    items = [{"module_uoa": "module", "data_uoa": name, "data_uid": module_uid(name)} for name in listed]
    return {"lst": items, "plugins": plugins}


def _state(plugin: str) -> str:
    if plugin in registry().disabled:
        return "switched off"
    return f"failed: {registry().failures[plugin]}" if plugin in registry().failures else "loaded"


def show_modules(result: dict[str, Any]) -> str:
    rows = []
    for plugin in result["plugins"]:
        lines = [f"{what}: {', '.join(names)}" for what, names in plugin["provides"].items()] or [plugin["state"]]
        rows += [(plugin["name"], plugin["package"], lines[0]), *(("", "", line) for line in lines[1:])]
    modules = ", ".join(item["data_uoa"] for item in result["lst"])
    return f"modules: {modules}\n\n{format_table(('plugin', 'package', 'provides'), rows)}"
