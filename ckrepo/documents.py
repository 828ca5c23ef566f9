"""JSON and YAML documents, read as plain data."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ckrepo.errors import CkError
from ckrepo.files import read_bytes, write_atomically
from ckrepo.limits import MAX_NESTING


def read_json(path: Path | str) -> Any:
    return parse_json(read_bytes(path), path)


def parse_json(content: bytes | str, origin: Path | str) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise CkError(f"{origin} is not valid JSON: {error}") from error
    except RecursionError as error:
        raise CkError(f"{origin} is nested too deeply") from error


def read_mapping(path: Path) -> dict[str, Any]:
    """A JSON or YAML file that holds keys and values."""
    if path.suffix.lower() == ".json":
        document = read_json(path)
    else:
        from ckrepo.safe_yaml import parse_yaml

        document = parse_yaml(path.read_bytes(), str(path))
    if document is None:
        return {}
    if not isinstance(document, dict):
        raise CkError(f"{path} must hold keys and values, not a {type(document).__name__}")
    return document


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, f"{stored_json(document, indent=2, sort_keys=True)}\n".encode())


def stored_json(document: Any, **layout: Any) -> str:
    try:
        return json.dumps(document, default=plain_value, **layout)
    except (TypeError, ValueError, RecursionError) as error:
        raise CkError(f"cannot store this as JSON: {error}") from error


def strict_json(value: Any, *, indent: int | None = 2) -> str:
    """JSON that any parser accepts: non-finite numbers become "NaN", "Infinity" and "-Infinity"."""
    try:
        return json.dumps(value, indent=indent, allow_nan=False, default=plain_value)
    except ValueError:
        return json.dumps(_spell_non_finite(value), indent=indent, allow_nan=False, default=plain_value)


def _spell_non_finite(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, Mapping):
        return {key: _spell_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_spell_non_finite(item) for item in value]
    return value


def plain_value(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    if hasattr(value, "tolist"):  # numpy's scalars and arrays
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} has no JSON form")


def merge_deeply(base: Mapping[str, Any], update: Mapping[str, Any], _depth: int = 0) -> dict[str, Any]:
    """CK's merge: dicts merge, and everything else is replaced."""
    if _depth > MAX_NESTING:
        raise CkError(f"the metadata is nested more than {MAX_NESTING} levels deep")
    merged = dict(base)
    for key, value in update.items():
        old = merged.get(key)
        both_dicts = isinstance(old, Mapping) and isinstance(value, Mapping)
        merged[key] = merge_deeply(merged[key], value, _depth + 1) if both_dicts else value
    return merged
