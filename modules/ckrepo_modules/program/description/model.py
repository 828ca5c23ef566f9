"""A checked program, and a job: one configuration of it on one problem and device."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ckrepo import CkError
from ckrepo.errors import suggest
from ckrepo.words import plain
from ckrepo_modules.common.digests import file_digest
from ckrepo_modules.common.expressions import ExpressionError, evaluate
from ckrepo_modules.common.metrics import Metric
from ckrepo_modules.dataset.source import Dataset
from ckrepo_modules.device.description import Device
from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import (
    BFLOAT16,
    DTYPES,
    Array,
    Formula,
    Parameter,
    Plan,
    ProgramSection,
    Scalar,
)
from ckrepo_modules.program.description.spelling import Spellings

DESCRIPTION_FILE = "program.yaml"
ENV_PREFIX = "env."  # of a parameter that sets a variable for commands


class SourceChangedError(CkError):
    """A file of the program was edited during a run."""


@dataclass(frozen=True)
class Variant:
    """`arrays` and `derived` hold the program's too. `settings` is what its runner made of the other keys."""

    name: str
    runner: str
    settings: Any
    baseline: bool
    note: str
    requires: list[Formula]
    suits: Formula
    tune: dict[str, list[Scalar]]
    spellings: dict[str, Spellings]  # of its tunables and the program's parameters
    defaults: dict[str, Formula]
    constraints: list[Formula]
    derived: dict[str, Formula]
    arrays: dict[str, Array]
    flops: Formula | None
    bytes: Formula | None
    files: tuple[str, ...]
    source_hash: str  # its revision
    format_1_hash: str  # by which records of format 1 know the same source
    dataset_tags: tuple[str, ...] = ()  # of the datasets that it reads

    @property
    def hashes(self) -> tuple[str, str]:
        return self.source_hash, self.format_1_hash

    def unlisted(self, values: Mapping[str, Any]) -> list[str]:
        """The tunables to which these give a value that `tune` does not list. `run` takes none such from a record."""
        return [name for name, listed in self.tune.items() if name in values and values[name] not in listed]

    def meaning(self, name: str, value: Scalar) -> Any:
        """What expressions get for a value: one typed as `OFF` is false, and prints as OFF."""
        return self.spellings[name].get(value, value) if name in self.spellings else value


@dataclass(frozen=True, eq=False)
class Program:
    """`files` maps each relative name to where the file is, and `digests` to its hash when the program was loaded."""

    name: str
    directory: Path
    spec: ProgramSection
    params: dict[str, Parameter]
    arrays: dict[str, Array]
    variants: dict[str, Variant]
    plans: dict[str, Plan]
    metrics: dict[str, Metric]  # those that it declares
    functions: dict[str, Function]  # by the text that names them
    shared_files: tuple[str, ...]  # those that every variant depends on
    files: dict[str, Path]
    digests: dict[str, str]
    undeclared: frozenset[str]  # files that count only as a macro may name them, or a link leads to them
    is_inline: bool = False  # given as a dict, so that its source holds its problem too
    commit: str | None = None  # that it was taken from, where its directory is no work tree

    @property
    def baseline(self) -> str | None:
        return next((name for name, variant in self.variants.items() if variant.baseline), None)

    @property
    def reads_dataset(self) -> bool:
        return bool(self.spec.dataset) or any(variant.dataset_tags for variant in self.variants.values())

    @property
    def hashes(self) -> set[str]:
        """Those by which records know today's revisions of its variants."""
        return {one for variant in self.variants.values() for one in variant.hashes}

    @property
    def settable(self) -> set[str]:
        """The names of its parameters, and of all its variants' tunables."""
        return {*self.params, *(name for variant in self.variants.values() for name in variant.tune)}

    def variants_named(self, names: Collection[str] | None) -> list[Variant]:
        """In the program's order. With no names, or `all` among them, it is every one."""
        return [one for name, one in self.variants.items() if not names or name in names or "all" in names]

    def generates_own_arrays(self, variant: Variant) -> bool:
        return any(array.generator for name, array in variant.arrays.items() if name not in self.arrays)

    def checked_file(self, name: str) -> Path:
        """Results are cached and recorded under the hash that the file had when the program was loaded."""
        if file_digest(self.files[name]) != self.digests[name]:
            raise SourceChangedError(f"{self.files[name]} changed while it was being measured; run the command again")
        return self.files[name]

    def variant(self, name: str) -> Variant:
        if name not in self.variants:
            raise CkError(f"program {self.name!r} has no variant {name!r}{suggest(name, self.variants)}")
        return self.variants[name]


@dataclass(frozen=True)
class Problem:
    """`facts` are the dataset's scalars, known once a worker has loaded it."""

    params: dict[str, Scalar]
    dataset: Dataset | None = None
    seed: int = 0
    facts: dict[str, Any] = field(default_factory=dict, compare=False)

    @property
    def key(self) -> tuple[Any, ...]:
        return tuple(self.params.items()), self.dataset and (self.dataset.name, self.dataset.checksum), self.seed


class _Facts(dict[str, Any]):
    """A missing fact more often means the wrong kind of dataset than a slip in the program."""

    def __missing__(self, name: str) -> Any:
        raise CkError(f"the program needs dataset.{name}, which this dataset lacks; it has {', '.join(self) or 'none'}")


class Names(Mapping[str, Any]):
    """What expressions can name. A derived value is worked out on use, so constraints can guard it."""

    def __init__(self, values: Mapping[str, Any], derived: Mapping[str, Formula]) -> None:
        self._values = dict(values)
        self._derived = derived

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = evaluate(self._derived[name], self)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values or name in self._derived

    def __iter__(self) -> Iterator[str]:
        return iter({**self._values, **self._derived})

    def __len__(self) -> int:
        return len(self._values.keys() | self._derived.keys())


@dataclass(frozen=True, eq=False)
class Job:
    program: Program
    variant: Variant
    problem: Problem
    tuning: dict[str, Scalar]
    device: Device

    @cached_property
    def names(self) -> Names:
        given = {"device": self.device.facts, "dataset": _Facts(self.problem.facts)}
        return Names(given | self.params | self._words, self.variant.derived)

    @property
    def _words(self) -> dict[str, Any]:
        params, variant = self.params, self.variant
        return {name: variant.meaning(name, params[name]) for name in variant.spellings if name in params}

    @property
    def spelled(self) -> dict[str, str]:
        """The values that a command or a compiler gets otherwise than Python prints them."""
        return {name: str(word) for name, word in self._words.items() if str(word) != str(self.params[name])}

    @property
    def params(self) -> dict[str, Scalar]:
        return self.problem.params | self.tuning

    @cached_property
    def broken_constraint(self) -> Formula | None:
        return next((rule for rule in self.variant.constraints if not self.value(rule)), None)

    def value(self, formula: Formula) -> Any:
        return evaluate(formula, self.names)

    def amount(self, formula: Formula) -> float:
        """An expression that must give a number."""
        if not isinstance(amount := self.value(formula), int | float):
            raise ExpressionError(f"{formula!r} must be a number, but is {amount!r}")
        return plain(amount)  # type: ignore[no-any-return]

    def size(self, formula: Formula, names: Mapping[str, Any] | None = None) -> int:
        """An expression that must give a whole number."""
        size = plain(evaluate(formula, names or self.names))
        if isinstance(size, float) and size.is_integer():
            return int(size)
        if not isinstance(size, int):
            advice = "a number takes no quotes" if isinstance(size, str) else "use // for integer division"
            raise ExpressionError(f"{formula!r} must be a whole number, but is {size!r}; {advice}")
        return size

    def shape(self, array: str, names: Mapping[str, Any] | None = None) -> tuple[int, ...] | None:
        """The declared shape, if there is one."""
        sides = self.variant.arrays[array].shape
        return None if sides is None else tuple(self.size(side, names) for side in sides)

    def dtype(self, array: str) -> str | None:
        """numpy's name for the declared type. None where the data brings its own."""
        spec = self.variant.arrays[array]
        if spec.dtype is None:
            return "float32" if spec.is_filled else None
        return self.type_named(spec.dtype)

    def type_named(self, formula: str) -> str:
        name = formula if formula in DTYPES else str(self.value(formula))
        if name not in DTYPES:
            raise ExpressionError(f"no element type {name!r}{suggest(name, DTYPES)}")
        if name == BFLOAT16:
            import ml_dtypes  # noqa: F401 (it teaches numpy the name, and only programs that use it pay for that)
        return DTYPES[name]
