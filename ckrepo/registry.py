"""Loads plugins, and says who provides what."""

import os
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

import pluggy

from ckrepo import hooks
from ckrepo.actions import Action, Signature, read_signature, resolve
from ckrepo.errors import CkError, NotFoundError, nearest, suggest
from ckrepo.settings import load_settings
from ckrepo.terminal import say

ENTRY_POINT_GROUP = "ck_lite"
_BUILTINS = "ckrepo_modules"
_ENTRY_PLUGIN = "entry"


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Looking closely at every name in every plugin would slow each command's start."""
        return super().parse_hookimpl_opts(plugin, name) if name.startswith("ck_") else None


class Registry:
    """Outside plugins load only when the built-in ones cannot answer: scanning for them doubles start-up time.

    So they add things, and never replace a built-in one.
    """

    def __init__(self, disabled: tuple[str, ...]) -> None:
        self.disabled = disabled
        self.failures: dict[str, str] = {}
        self.packages: dict[str, str] = {}
        self._outside_loaded = False
        self._actions: list[tuple[str, Action]] = []
        self._provided: dict[str, dict[str, tuple[str, Any]]] = {}
        self._manager = _Manager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._manager.add_hookspecs(import_module(f"{_BUILTINS}.hooks"))
        for name in import_module(_BUILTINS).PLUGINS:
            self.packages[name] = "ck-lite"
            if name not in disabled:
                self._register(name, import_module(f"{_BUILTINS}.{name}"))
        self._builtin_kinds = set(self._provided.get("ck_modules", {}))

    def _register(self, name: str, plugin: object) -> None:
        """Ask the plugin for everything first, so that one that fails halfway adds nothing."""
        self._manager.register(plugin, name)
        self._manager.check_pending()
        answers = {
            caller.name: implementation.function()
            for caller in self._manager.get_hookcallers(plugin) or ()
            for implementation in caller.get_hookimpls()
            if implementation.plugin is plugin
        }
        actions: list[Any] = list(answers.pop("ck_actions", ()))  # type: ignore[call-overload]
        if not all(isinstance(action, Action) for action in actions):
            raise TypeError("ck_actions must return Action objects")
        tables: dict[str, dict[str, Any]] = {hook: dict(answer) for hook, answer in answers.items()}  # type: ignore[call-overload]
        self._actions += [(name, action) for action in actions]
        for hook, table in tables.items():
            for key, value in table.items():
                self._provided.setdefault(hook, {}).setdefault(key, (name, value))

    def load_outside(self) -> None:
        if self._outside_loaded:
            return
        self._outside_loaded = True
        from importlib.metadata import entry_points

        for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
            name = point.name if point.name not in self.packages else f"{point.name} ({point.module})"
            self.packages[name] = point.dist.name if point.dist else point.module
            if name in self.disabled:
                continue
            try:
                self._register(name, point.load())
            except (Exception, SystemExit) as error:
                if self._manager.has_plugin(name):
                    self._manager.unregister(name=name)
                self.failures[name] = f"{type(error).__name__}: {error}"
                say(f"plugin {name!r} failed to load and is left out: {self.failures[name]}")

    def _widening(self) -> Iterator[None]:
        """Loop over this to look among the built-in plugins, then among all."""
        yield
        self.load_outside()
        yield

    def actions(self) -> list[tuple[str, Action]]:
        """Every action, with its plugin's name."""
        self.load_outside()
        return self._actions

    def builtin_actions(self, module: str) -> list[Action]:
        return [one for plugin, one in self._actions if self.packages[plugin] == "ck-lite" and one.module == module]

    def actions_named(self, name: str) -> list[Action]:
        for _ in self._widening():
            if named := [action for _, action in self._actions if name in (action.name, *action.aliases)]:
                return named
        raise CkError(f"no action {name!r}{suggest(name, (action.name for _, action in self._actions))}")

    def find_action(self, name: str, module: str, *, generic: bool = False) -> Action:
        """A module's own action comes before the one that works on any module, unless `generic`."""
        known = not module or self.knows_module(module)
        for _ in self._widening():
            named = self.actions_named(name)
            own = [action for action in named if action.module == module and not generic]
            if found := own or [action for action in named if action.module is None] or ([] if module else named):
                if module and not own and not generic:
                    self._check_keeps_entries(module, found[0])
                return found[0]
        modules = [str(action.module) for action in named]
        if known:
            raise CkError(f"{name} works on {' or '.join(modules)}, not on {module}")
        if os.path.exists(module) and "path" in signature_of(named[0]).flags:  # noqa: PTH110 (never raises)
            advice = f"; for that path, write --path={module}"
        else:
            advice = f"; did you mean '{nearest(module, modules) or f'{modules[0]}:{module}'}'?"
        raise NotFoundError(f"no module {module!r}{advice}")

    def _check_keeps_entries(self, module: str, action: Action) -> None:
        own = [other for _, other in self._actions if other.module == module]
        if any(other.no_entries for other in own) and (_ENTRY_PLUGIN, action) in self._actions:
            names = ", ".join(sorted(other.name for other in own))
            raise CkError(f"{action.name} works on entries, and a {module} is not one; for a {module}, use {names}")

    def modules(self) -> set[str]:
        """The modules that the plugins loaded so far provide."""
        return {action.module for _, action in self._actions if action.module} | set(
            self._provided.get("ck_modules", {})
        )

    def knows_module(self, module: str) -> bool:
        return any(module in self.modules() for _ in self._widening())

    def has_builtin_kind(self, module: str) -> bool:
        return module in self._builtin_kinds

    def entry_kind(self, module: str) -> Any:
        """The module's `EntryKind` class, or None."""
        if not self.has_builtin_kind(module):
            self.load_outside()
        _, kind = self._provided.get("ck_modules", {}).get(module, (None, None))
        return resolve(kind)

    def providers(self) -> dict[str, dict[str, str]]:
        """Hook -> name -> plugin, for all but the actions."""
        self.load_outside()
        return {hook: {key: item[0] for key, item in table.items()} for hook, table in self._provided.items()}

    def each_provided(self, hook: str) -> Iterator[tuple[str, Any]]:
        """Each name and object that a hook registered, the built-in ones first."""
        seen = set()
        for _ in self._widening():
            for key, (plugin, value) in list(self._provided.get(hook, {}).items()):
                if key not in seen:
                    seen.add(key)
                    try:
                        provided = load_from_plugin(value, plugin)
                    except CkError as error:
                        say(str(error))
                    else:
                        yield key, provided

    def provided(self, hook: str, name: str) -> Any:
        """The object that a hook registered under this name, or None."""
        for _ in self._widening():
            if name in (table := self._provided.get(hook, {})):
                plugin, value = table[name]
                return load_from_plugin(value, plugin)
        return None

    def find_provided(self, hook: str, name: str, what: str) -> Any:
        """As `provided`, but an unknown name is an error, in which `what` says what kind of thing it is."""
        if (found := self.provided(hook, name)) is None:
            raise CkError(f"no {what} {name!r}{suggest(name, self._provided.get(hook, {}))}")
        return found


def signature_of(action: Action) -> Signature:
    return read_signature(load_from_plugin(action.function, action.name))


def load_from_plugin(reference: Any, plugin: str) -> Any:
    try:
        return resolve(reference)
    except (Exception, SystemExit) as error:
        if str(reference).startswith(f"{_BUILTINS}."):  # our own fault keeps its traceback
            raise
        raise CkError(f"plugin {plugin!r} failed to load {reference}: {error}") from error


_current: list[Registry] = []


@cache
def _registry_without(disabled: tuple[str, ...]) -> Registry:
    return Registry(disabled)


def refresh_registry() -> Registry:
    """Follow the settings file, which may have changed since the last request."""
    _current[:] = [_registry_without(tuple(load_settings().disabled_plugins))]
    return _current[0]


def registry() -> Registry:
    return _current[0] if _current else refresh_registry()
