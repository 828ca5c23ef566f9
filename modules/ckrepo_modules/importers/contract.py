"""What a plugin registers with `ck_importers`, and the options that it is given."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ckrepo_modules.common.point import Point
from ckrepo_modules.importers.document import Document


@dataclass(frozen=True)
class ImportOptions:
    """
    Args:
        time: The CSV column that holds the time, if its name is not time_ms, "Time (us)" or the like.
        unit: The unit of times for which the file states none.
        metrics: Other CSV columns that hold measurements. The remaining columns are parameters.
        ignore: CSV columns to leave out.
        tunables: The parameters that are tunables, or none. The others describe the problem.
        counters: The CSV columns that only number repetitions, or none. By default, those such as rep or trial.
        decimal: The decimal mark of a CSV file whose numbers, such as 1,234, can be read both ways.
        program: The program's name for every point.
        variant: The variant's name, for a file that holds one variant.
        device: The device's name for every point.
        rename: New names for columns, parameters, metrics or variants, as in N=n,Library=variant,Node=device.
        constants: Parameters to add to every point, as in alpha=0.5,beta=0.
        dates: How a CSV file's date column is written, if that is not clear; as for strptime, such as %d/%m/%Y.
    """

    time: str | None = None
    unit: Literal["s", "ms", "us", "ns"] | None = None
    metrics: list[str] | None = None
    ignore: list[str] | None = None
    tunables: list[str] | None = None
    counters: list[str] | None = None
    decimal: Literal["point", "comma"] | None = None
    program: str | None = None
    variant: str | None = None
    device: str | None = None
    rename: list[str] | None = None
    constants: list[str] | None = None
    dates: str | None = None


class Importer(NamedTuple):
    """A file format. Any object with these two attributes will do.

    `read` raises CkError for a file that it cannot read whole. It leaves the points' ids, origin and run to
    `import`, which also applies the options `tunables`, `program`, `variant`, `device`, `rename` and `constants`.
    A point that it has yielded may be stored at once.
    """

    recognises: Callable[[Document], bool]
    read: Callable[[Document, ImportOptions], Iterable[Point]]
