"""In an application, keeps a program's Python modules apart from any others that have the same names."""

import builtins
import importlib.util
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from ckrepo_modules.common.python_reads import is_installed

_numbers = count()


class OwnModules:
    """The modules of one directory, in a package of their own. Code that has these `builtins` imports from there."""

    def __init__(self, directory: Path) -> None:
        self.builtins = vars(builtins) | {"__import__": self._import}
        self.sources: dict[Path, bytes] = {}
        self._package = ModuleType(f"_program_{next(_numbers)}")
        self._package.__path__ = [str(directory)]
        self._owned: dict[str, bool] = {}
        sys.modules[self._package.__name__] = self._package
        sys.meta_path.insert(0, self)
        PathFinder.invalidate_caches()

    def was_edited(self) -> bool:
        return any(not path.is_file() or path.read_bytes() != source for path, source in list(self.sources.items()))

    def find_spec(self, name: str, path: Sequence[str] | None, _: Any = None, /) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package.__name__}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self)
        return spec

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        top, package = name.partition(".")[0], self._package.__name__
        # C code, such as pickle's, passes a list, and then looks for the plain name in sys.modules.
        if level or isinstance(fromlist, list) or not self._owns(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else sys.modules[f"{package}.{top}"]

    def _owns(self, name: str) -> bool:
        if name not in self._owned:
            own = PathFinder.find_spec(name, self._package.__path__)
            self._owned[name] = own is not None and not _gives_way(own)
        return self._owned[name]


def _gives_way(own: ModuleSpec) -> bool:
    """As in a worker, a file gives way to a library that is loaded, and a plain folder to any module."""
    if loaded := sys.modules.get(own.name):
        other = getattr(loaded, "__spec__", None)
    else:
        other = None if own.origin else importlib.util.find_spec(own.name)
    return bool(other and other.origin and (not own.origin or not other.has_location or is_installed(other.origin)))


class _Loader(SourceFileLoader):
    """It compiles the text each time: a cached .pyc misses an edit made within the same second."""

    def __init__(self, name: str, path: str, owner: OwnModules) -> None:
        super().__init__(name, path)
        self._owner = owner

    def exec_module(self, module: ModuleType) -> None:
        source = self._owner.sources[Path(self.path)] = Path(self.path).read_bytes()
        vars(module)["__builtins__"] = self._owner.builtins
        exec(compile(source, self.path, "exec"), vars(module))
