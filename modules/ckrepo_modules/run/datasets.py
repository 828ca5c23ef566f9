"""Which datasets a sweep runs on, and which variants read each."""

from collections.abc import Sequence

from ckrepo import CkError
from ckrepo.errors import NotFoundError
from ckrepo_modules.dataset.source import Dataset, datasets_tagged, open_dataset
from ckrepo_modules.program.description.model import Program, Variant
from ckrepo_modules.run.flags import ProgramFlags


class Datasets:
    """`chosen` are those that the flags name, else the plan's, else the program's, else each variant's default."""

    def __init__(self, program: Program, variants: Sequence[Variant], flags: ProgramFlags, planned: list[str]) -> None:
        wanted = list(dict.fromkeys(variant.dataset_tags for variant in variants))
        named = _named(program, wanted, flags, planned)
        self._defaults = {} if named else {tags: _first_tagged(tags) for tags in wanted}
        self.chosen = named or list(self._defaults.values())

    def readers_of(self, dataset: Dataset | None, variants: Sequence[Variant]) -> list[Variant]:
        """A variant reads no other's default, even one that has its tags."""
        own = [variant for variant in variants if self._defaults.get(variant.dataset_tags, dataset) == dataset]
        return readers_of(dataset, own or variants)


def _named(
    program: Program, wanted: list[tuple[str, ...]], flags: ProgramFlags, planned: list[str]
) -> list[Dataset | None]:
    if not program.reads_dataset:
        if flags.dataset or flags.dataset_tags:
            raise CkError(f"program {program.name!r} reads no dataset")
        return [None]
    datasets: list[Dataset | None] = [*map(open_dataset, flags.dataset or ([] if flags.dataset_tags else planned))]
    if flags.dataset_tags:
        for tags in wanted:
            datasets += datasets_tagged(list(dict.fromkeys([*flags.dataset_tags, *tags])))
    return datasets or ([open_dataset(str(program.spec.dataset))] if program.spec.dataset else [])


def _first_tagged(tags: tuple[str, ...]) -> Dataset | None:
    try:
        return datasets_tagged(list(tags), most=1)[0] if tags else None
    except NotFoundError as error:
        missing = f"no dataset has the tags {', '.join(tags)}"  # they are the program's, so no slip is suggested
        raise NotFoundError(f"{missing}; add a repository that has one, or name one with --dataset") from error


def readers_of(dataset: Dataset | None, variants: Sequence[Variant]) -> list[Variant]:
    """The variants whose tags the dataset has. All read one that was named in spite of their tags."""
    tags = set(dataset.tags if dataset else ())
    return [variant for variant in variants if tags.issuperset(variant.dataset_tags)] or list(variants)
