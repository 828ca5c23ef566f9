"""Loads and calls an entry's Python functions. A command leaves this to its workers."""

import inspect
import sys
import traceback
import types
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ckrepo.errors import CkError, suggest
from ckrepo_modules.common import python_reads
from ckrepo_modules.common.dependencies import has_listener
from ckrepo_modules.common.digests import PICKLED
from ckrepo_modules.common.own_modules import OwnModules

_loaded: dict[Path, types.ModuleType] = {}
_own: dict[Path, OwnModules] = {}  # for each directory, in an application


class UserCodeError(CkError):
    """An entry's function raised. `log` is its traceback."""

    def __init__(self, message: str, log: str = "") -> None:
        super().__init__(message)
        self.log = log


def load_function(path: Path, name: str) -> Callable[..., Any]:
    own = None if has_listener() else _own_modules(path.parent)
    if not own:
        python_reads.listen()
    if path not in _loaded:
        source = python_reads.read_source(path)
        _loaded[path] = types.ModuleType(f"_entry_{len(_loaded)}_{path.stem}")
        if own:
            own.sources[path], vars(_loaded[path])["__builtins__"] = source, own.builtins
        try:
            _guarded(path.name, _load_module, _loaded[path], path, source, name)
        except CkError:
            del _loaded[path]
            raise
    functions = {key: value for key, value in vars(_loaded[path]).items() if callable(value) or _is_wrapper(value)}
    if name not in functions:
        raise CkError(f"{path.name} has no function {name!r}{suggest(name, functions)}")
    function: Callable[..., Any] = functions[name]
    return function


def _own_modules(directory: Path) -> OwnModules:
    """An application outlives an edit. Functions that it has already keep their modules."""
    if directory not in _own or _own[directory].was_edited():
        _own[directory] = OwnModules(directory)
        for path in [path for path in _loaded if path.parent == directory]:
            del _loaded[path]
    return _own[directory]


def _is_wrapper(value: Any) -> bool:
    """Of a kernel, such as `@triton.autotune` makes. It is launched, and not called."""
    return hasattr(type(value), "warmup")


def _load_module(module: types.ModuleType, path: Path, source: bytes, name: str) -> None:
    """Compile the text each time: a cached .pyc misses an edit made within the same second."""
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    sys.dont_write_bytecode = True
    if path.suffix == PICKLED:
        import pickle

        setattr(module, name, pickle.loads(source.partition(b"\n")[2]))
        return
    _put_first_on_path(path.parent)
    exec(compile(source, path, "exec"), vars(module))


def _put_first_on_path(directory: Path) -> None:
    """Two revisions of a program in one process must each import their own `helper.py`."""
    others = {path.parent for path in _loaded} - {directory}
    for key, module in list(sys.modules.items()):
        file = getattr(module, "__file__", None)
        if file and any(
            Path(file).is_relative_to(other / key.partition(".")[0]) or Path(file) == other / f"{key}.py"
            for other in others
        ):
            del sys.modules[key]
    sys.path[:] = [str(directory), *(item for item in sys.path if item != str(directory))]


def is_user_code(file: str) -> bool:
    return Path(file) in _loaded


def forget_user_code() -> None:
    for path, module in _loaded.items():
        sys.modules.pop(module.__name__, None)
        sys.path[:] = [item for item in sys.path if item != str(path.parent)]
    _loaded.clear()


def wanted_names(function: Callable[..., Any], offered: Mapping[str, Any]) -> list[str]:
    """The offered names that the function takes."""
    wanted = []
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return list(offered)
        if name in offered:
            wanted.append(name)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise CkError(f"{_title(function)} asks for {name!r}, which has no value here{suggest(name, offered)}")
    return wanted


def call_with(function: Callable[..., Any], names: Mapping[str, Any]) -> Any:
    """Call a function with the values that it names."""
    return call_guarded(function, {name: names[name] for name in wanted_names(function, names)})


def call_guarded(function: Callable[..., Any], arguments: Mapping[str, Any]) -> Any:
    return _guarded(_title(function), lambda: function(**arguments))


def explain(error: BaseException, title: str) -> UserCodeError:
    """Name the user's own file and line, not the library's in which it ended."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_user_code(frame.filename)] or frames[-1:]
    place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else title
    if isinstance(error, SyntaxError):
        place = title
    summary = " ".join(f"{type(error).__name__}: {error}".split())
    if "'float' object cannot be interpreted as an integer" in summary:
        summary += "; a default such as 1e5 is a float, and 10**5 an integer"
    return UserCodeError(f"{place}: {summary}", "".join(traceback.format_exception(error)))


def _guarded(title: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except CkError:
        raise
    except (Exception, SystemExit) as error:
        raise explain(error, title) from error


def _title(function: Callable[..., Any]) -> str:
    return f"{getattr(function, '__name__', 'the function')}()"
