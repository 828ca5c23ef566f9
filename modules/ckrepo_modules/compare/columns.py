"""Which columns make a point of one side the same case as a point of the other."""

from collections.abc import Iterator
from typing import Any

from ckrepo_modules.common.point import Provenance
from ckrepo_modules.experiment.table import Table

_MOST_VALUES_NAMED = 3


def column_of(table: Table, name: str) -> list[Any]:
    return table.column(name) if table.has(name) else [None] * len(table)


def some(values: set[Any]) -> str:
    names = sorted("unknown" if value in (None, "") else str(value) for value in values)
    return ", ".join(names[:_MOST_VALUES_NAMED]) + (", ..." if len(names) > _MOST_VALUES_NAMED else "")


def lone_constants(new: Table, old: Table) -> dict[str, str]:
    """The parameters that one side lacks and the other holds constant, each with a note. They tell no cases apart."""
    ours, theirs = (
        {name for name in (*one.parameters, *one.swept) if set(column_of(other, name)) == {None}}
        for one, other in ((new, old), (old, new))
    )
    if ours.intersection(new.parameters) and theirs.intersection(old.parameters):
        return {}  # they may be one size under two names
    return {
        name: f"only {side} {name}, always {table.column(name)[0]}; cases are matched without it"
        for side, table, names in (("the new points have", new, ours), ("the baseline has", old, theirs))
        for name in sorted(names)
        if not table.varying([name])
    }


def swept_alike(variant: Table, old: Table, names: list[str]) -> Iterator[str]:
    """Those of `names` by which a variant pairs with the baseline variant. A name in common may be mere chance."""
    searched = any(map(_is_search, (*variant.provenances, *old.provenances)))
    for name in names:
        ours, theirs = (set(column_of(table, name)) - {None} for table in (variant, old))
        if name in variant.parameters or name in old.parameters:
            alike = bool(ours and theirs)
        else:
            alike = not searched and name in variant.swept and name in old.swept and bool(ours & theirs)
        if alike:
            yield name


def _is_search(provenance: Provenance) -> bool:
    return provenance.get("action") == "autotune" or provenance.get("details", {}).get("format") == "kernel-tuner"


def why_no_case(new: Table, old: Table, names: list[str]) -> list[str]:
    """What differs in every pair of points, and what to do about it."""
    causes, advice = [], dict[str, None]()
    for name in dict.fromkeys(names):
        ours, theirs = set(column_of(new, name)), set(column_of(old, name))
        if ours & theirs:
            continue
        if ours <= {None, ""} or theirs <= {None, ""}:
            causes.append(f"only {'the baseline has' if ours <= {None, ''} else 'the new points have'} {name}")
            advice["`import` can --rename a parameter and add --constants"] = None
        else:
            causes.append(f"{name} is {some(theirs)} in the baseline but {some(ours)} now")
            advice |= {"--baseline-variant compares different variants": None} if name == "variant" else {}
    return [*causes[:6], *advice]
