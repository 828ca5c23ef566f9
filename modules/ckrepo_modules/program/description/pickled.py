"""Pickles a function for a worker, under a hash that is the same in every process for the same code and data."""

import hashlib
import io
import re
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from ckrepo_modules.common.python_reads import is_installed

_CODE = ("code", "consts", "names", "varnames", "freevars", "cellvars", "flags", "exceptiontable")
_SIGNATURE = ("argcount", "posonlyargcount", "kwonlyargcount")
_CLASS_ID = re.compile("[0-9a-f]{32}")  # cloudpickle draws one for each class


def pickled_function(function: Any) -> bytes:
    """A line with the hash, then the pickle."""
    # By value even if it comes from a module: by name, an edit of it would not change the program's revision.
    module = sys.modules.get(getattr(function, "__module__", None) or "")
    file = getattr(module, "__file__", None)
    by_value = file and not is_installed(file) and getattr(module, "__name__", "") != "__main__"
    if by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        content: bytes = cloudpickle.dumps(function)
        return _hash(function).encode() + b"\n" + content
    finally:
        if by_value:
            cloudpickle.unregister_pickle_by_value(module)


def _hash(value: Any, enclosing: tuple[int, ...] = ()) -> str:
    _Hasher(stream := io.BytesIO(), enclosing).dump(value)
    return hashlib.sha256(stream.getbuffer()).hexdigest()


class _Hasher(cloudpickle.Pickler):  # type: ignore[misc]
    """Leaves out what differs between processes: random ids, the order of sets, files, lines and shared constants."""

    def __init__(self, stream: io.BytesIO, enclosing: tuple[int, ...]) -> None:
        super().__init__(stream)
        self._enclosing = enclosing  # the sets that are being hashed, as one may be reached again from its items

    def persistent_id(self, value: Any) -> Any:
        kind = type(value)
        if kind in (str, bytes):
            return bytearray(b"s" + value.encode(errors="surrogatepass") if kind is str else b"b" + value)
        if kind is tuple:
            return ["tuple", *value]
        if kind in (set, frozenset):
            items = () if id(value) in self._enclosing else value
            return [kind.__name__, *sorted(_hash(item, (*self._enclosing, id(value))) for item in items)]
        if kind is CodeType:
            return [getattr(value, f"co_{name}") for name in (*_CODE, *_SIGNATURE)]
        return None

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, type) and hasattr(type(value), "_reduce_states"):  # what numba has compiled
            return type(value), (), {key: item for key, item in value._reduce_states().items() if key != "uuid"}
        reduced = super().reducer_override(value)
        if not isinstance(reduced, tuple):
            return reduced
        make, arguments, *rest = reduced
        if isinstance(value, FunctionType):
            attributes, slots = rest[0]
            left_out = ("_cloudpickle_submodules", "__module__")  # those that happen to be imported by now
            return make, arguments[:1], (attributes, {key: slots[key] for key in slots if key not in left_out})
        kept = tuple(item for item in arguments if not (isinstance(item, str) and _CLASS_ID.fullmatch(item)))
        return make, kept, *rest
