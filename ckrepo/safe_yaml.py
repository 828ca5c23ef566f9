"""YAML as plain data, within limits of size and nesting."""

import re
from typing import Any

import yaml

from ckrepo.errors import CkError
from ckrepo.limits import MAX_NESTING, MAX_YAML_BYTES, MAX_YAML_VALUES
from ckrepo.words import word_for

_CAUSES = {
    r"^ *\t": "indent with spaces, not tabs",
    "\N{NO-BREAK SPACE}": "replace the no-break space there with a plain one",
    "^```": "remove the ``` lines",
}


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:  # PyYAML would silently keep the last
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


# YAML 1.1 reads 1e-4 as text and 2027-01-02 as a date, which JSON cannot store.
_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor("tag:yaml.org,2002:value", lambda _, node: node.value)  # a lone =
_Loader.add_constructor("tag:yaml.org,2002:merge", lambda _, node: node.value)  # << where it is no key


class _WordLoader(_Loader):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        value = super().construct_object(node, deep)
        return word_for(node.value, value) if isinstance(value, int | float | None) else value

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        super().flatten_mapping(node)
        node.value = [(_as_text(key), value) for key, value in node.value]


def _as_text(key: yaml.Node) -> yaml.Node:
    return yaml.ScalarNode("tag:yaml.org,2002:str", key.value) if isinstance(key, yaml.ScalarNode) else key


def parse_yaml(content: bytes | str, origin: str, *, as_typed: bool = False) -> Any:
    """With `as_typed`, keys are text, and a value such as `off` or `3.10` is a `Word`."""
    if len(content) > MAX_YAML_BYTES:
        raise CkError(f"{origin} is larger than the limit of {MAX_YAML_BYTES >> 20} MB for YAML")
    try:
        _check_limits(content, origin)
        return yaml.load(content, _WordLoader if as_typed else _Loader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        place = f", line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        context = f" {error.context}" if error.context else ""
        hint = _unseen_cause(content, mark.line) if mark else ""
        raise CkError(f"{origin}{place} is not valid YAML: {error.problem}{context}{hint}") from error
    except (yaml.YAMLError, ValueError, LookupError) as error:
        raise CkError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from error


def _unseen_cause(content: bytes | str, line: int) -> str:
    """What an editor or a web page put on this line or the one before, which the parser's words do not name."""
    text = content if isinstance(content, str) else content.decode(errors="replace")
    near = "\n".join(text.split("\n")[max(0, line - 1) : line + 1])
    return next((f"; {cause}" for pattern, cause in _CAUSES.items() if re.search(pattern, near, re.MULTILINE)), "")


def _check_limits(content: bytes | str, origin: str) -> None:
    """Count from the event stream, since building a deep document overflows the C loader's stack."""
    values = 0
    anchored: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    for event in yaml.parse(content, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            anchored[event.anchor] = MAX_YAML_VALUES  # an alias inside its own anchor never ends
            unclosed.append((event.anchor, values))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = unclosed.pop()
            anchored[anchor] = values - values_before
        elif isinstance(event, yaml.AliasEvent):
            values += anchored.get(event.anchor, 1)
        else:
            values += 1
        if len(unclosed) > MAX_NESTING:
            raise CkError(f"{origin} is nested more than {MAX_NESTING} levels deep")
        if values > MAX_YAML_VALUES:
            raise CkError(f"{origin} holds more than {MAX_YAML_VALUES:,} values once its aliases are expanded")
