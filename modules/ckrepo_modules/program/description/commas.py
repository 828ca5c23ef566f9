"""YAML splits `[cdiv(n, 4)]` at its comma. This puts such expressions together again."""

from typing import Any

_LISTS_OF_EXPRESSIONS = ("shape", "args", "global", "local", "grid", "block", "constraints", "requires")
_VALUES = ("params", "tune", "plans")  # under these, such a word is the user's own name


def with_expressions_whole(node: Any, key: object = None) -> Any:
    if key in _VALUES:
        return node
    if isinstance(node, dict):
        return {name: with_expressions_whole(item, name) for name, item in node.items()}
    if not isinstance(node, list):
        return node
    if key in _LISTS_OF_EXPRESSIONS:
        return _joined(node)
    return [with_expressions_whole(item) for item in node]


def _joined(items: list[Any]) -> list[Any]:
    groups: list[list[Any]] = []
    unclosed = 0
    for item in items:
        if unclosed <= 0:
            groups.append([])
        groups[-1].append(item)
        unclosed += str(item).count("(") - str(item).count(")")
    if unclosed:  # a mistake, or a parenthesis in quotes: each item then speaks for itself
        return items
    return [group[0] if len(group) == 1 else ", ".join(map(str, group)) for group in groups]
