"""Which datasets a sweep runs on, and which variants read each."""

from collections.abc import Sequence

from ckrepo import CkError
from ckrepo.errors import NotFoundError
from ckrepo_modules.dataset.source import Dataset, datasets_tagged, open_dataset
from ckrepo_modules.program.description.model import Program, Variant
from ckrepo_modules.run.flags import ProgramFlags


def chosen_datasets(
    program: Program, variants: Sequence[Variant], flags: ProgramFlags, planned: list[str]
) -> list[Dataset | None]:
    """Those that the flags name, else the plan's, else the program's, else the first with each variant's tags."""
    wanted = list(dict.fromkeys(variant.dataset_tags for variant in variants))
    if not program.reads_dataset:
        if flags.dataset or flags.dataset_tags:
            raise CkError(f"program {program.name!r} reads no dataset")
        return [None]
    datasets: list[Dataset | None] = [*map(open_dataset, flags.dataset or ([] if flags.dataset_tags else planned))]
    if flags.dataset_tags:
        for tags in wanted:
            datasets += datasets_tagged(list(dict.fromkeys([*flags.dataset_tags, *tags])))
    if datasets or program.spec.dataset:
        return datasets or [open_dataset(str(program.spec.dataset))]
    try:
        return [datasets_tagged(list(tags), most=1)[0] if tags else None for tags in wanted]
    except NotFoundError as error:
        raise NotFoundError(f"{error}; add a repository that has one, or name one with --dataset") from error


def readers_of(dataset: Dataset | None, variants: Sequence[Variant]) -> list[Variant]:
    """The variants whose tags the dataset has. All read one that was named in spite of their tags."""
    tags = set(dataset.tags if dataset else ())
    return [variant for variant in variants if tags.issuperset(variant.dataset_tags)] or list(variants)
