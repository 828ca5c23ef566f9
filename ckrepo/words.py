"""Unquoted YAML words that keep their spelling: `3.10` computes as 3.1, `OFF` as false, and both print as typed."""

from typing import Any


class Word:
    """A value that Python would print otherwise than it was typed."""

    text: str
    value: Any

    def __str__(self) -> str:
        return self.text

    __repr__ = __str__

    def __reduce__(self) -> tuple[Any, ...]:
        return word_for, (self.text, self.value)


class _Integer(Word, int):
    pass


class _Real(Word, float):
    pass


class _Null(Word, str):
    pass


class Switch(Word, int):
    """It equals its text too, so that both `LTO == 'ON'` and `LTO == 1` hold."""

    def __eq__(self, other: object) -> bool:
        return other in (self.text, self.value)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


_KINDS: dict[type, Any] = {bool: Switch, int: _Integer, float: _Real, type(None): _Null}


def word_for(text: str, value: Any) -> Any:
    """`value`, made to print as `text`."""
    if not text or (value is not None and text == str(value)):
        return value
    word = _KINDS[type(value)](text if value is None else value)
    word.text, word.value = text, value
    return word


def plain(value: Any) -> Any:
    """What YAML makes of a word."""
    return value.value if isinstance(value, Word) else value
