"""Reads the space in a T1 file, the input format that several tuners share."""

from pathlib import Path
from typing import Any, NamedTuple

from ckrepo.documents import read_json
from ckrepo.errors import CkError
from ckrepo_modules.common.expressions import evaluate

MAX_BYTES = 4 * 2**20


class T1Space(NamedTuple):
    tunables: dict[str, list[Any]]
    constraints: list[str]


def read_t1(path: Path) -> T1Space:
    if path.stat().st_size > MAX_BYTES:
        raise CkError(f"{path} is larger than {MAX_BYTES >> 20} MB, so it is no T1 file; results go to `import`")
    document = read_json(path)
    try:
        space = _field(document, "ConfigurationSpace", dict)
        tunables: dict[str, list[Any]] = {}
        for parameter in _field(space, "TuningParameters", list):
            if (name := _field(parameter, "Name", str).strip()) in tunables:
                raise CkError(f"the parameter {name} is listed twice")
            tunables[name] = _values(name, _field(parameter, "Values", str | list))
        conditions = _field(space, "Conditions", list, default=[])
        return T1Space(tunables, [_field(condition, "Expression", str) for condition in conditions])
    except CkError as error:
        raise CkError(f"{path} is not a valid T1 file: {error}") from error


def _field(owner: Any, key: str, kind: Any, default: Any = None) -> Any:
    fields = {name.casefold(): value for name, value in owner.items()} if isinstance(owner, dict) else {}
    value = fields.get(key.casefold())
    if not isinstance(value := default if value is None else value, kind):
        raise CkError(f"{key} is {'missing' if value is None else f'a {type(value).__name__}'} in {str(owner)[:60]}")
    return value


def _values(name: str, given: str | list[Any]) -> list[Any]:
    values = evaluate(given, {"true": True, "false": False}) if isinstance(given, str) else given
    if not isinstance(values, list | tuple | range) or not all(isinstance(v, int | float | str) for v in values):
        raise CkError(f"the Values of {name} must be a list of numbers or texts, such as [1, 2, 4]")
    return list(values)
