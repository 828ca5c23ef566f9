"""`run --against`: two programs or revisions, interleaved, with verdicts."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo.errors import NotFoundError
from ckrepo.values import Fraction, convert
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.layout import cached_program, laid_out_once
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Program
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.repo.commits import files_at, resolve_commit, top_of, write_files
from ckrepo_modules.repo.git import run_git
from ckrepo_modules.run.flags import ProgramFlags, open_program
from ckrepo_modules.run.measure import measure_batches
from ckrepo_modules.run.own_code import OwnCode
from ckrepo_modules.run.pairs import Pair
from ckrepo_modules.run.recorded import allowed_values, flags_of, point_anywhere, program_as_recorded
from ckrepo_modules.run.sweep import Sweep
from ckrepo_modules.verdict.files import check_file, write_comparison
from ckrepo_modules.verdict.judge import DEFAULT_THRESHOLD, Comparison, compare_pairs, pair_label, raise_on_bad_news

_GIT, _POINT = "git:", "point:"


@dataclass(frozen=True)
class AgainstFlags:
    """
    Args:
        against: The old side of a comparison: program:NAME, a directory, git:REVISION of this program, point:ID as
            it was recorded, or a dict.
        threshold: With --against, the change that counts as faster or slower.
        strict: With --against, fail on an inconclusive case too.
        format: With --against, markdown prints only the verdicts, for a pull request.
        file: With --against, also write the verdicts (.md, .txt) or a plot of the ratios (.png, .svg, .pdf).
    """

    against: str | dict[str, Any] | None = None
    threshold: Fraction = DEFAULT_THRESHOLD
    strict: bool = False
    format: Literal["text", "markdown"] | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if not self.against and (self.file or self.format):
            name = "file" if self.file else "format"
            raise CkError(f"--{name} goes with --against; --param.{name} sets a program's own {name}")
        check_file(self.file)

    def write(self, comparison: Comparison, subject: str) -> dict[str, Any]:
        """The keys that the form of the output adds to the result."""
        title = f"{subject} against {self.against if isinstance(self.against, str) else 'the old program'}"
        return {"format": self.format} | (write_comparison(comparison, self.file, title, []) if self.file else {})

    def raise_on_bad_news(self, result: dict[str, Any]) -> None:
        raise_on_bad_news(result["comparison"], result)


class Opponent(NamedTuple):
    """Its name differs from the program's, so that their points stay apart."""

    name: str
    program: Program | None  # None if the base lacks it, or has one that cannot be read
    point: Point | None = None  # whose configuration it runs in
    lack: str = ""


def open_opponent(against: Any, program: Program) -> Opponent:
    if isinstance(against, str) and against.startswith(_POINT):
        point, holders = point_anywhere(against.removeprefix(_POINT), program.name)
        name = f"{program.name}@{point['point'][:8]}"
        return Opponent(name, program_as_recorded(point, holders, name), point)
    if isinstance(against, str) and against.startswith(_GIT):
        return _at_revision(program, against.removeprefix(_GIT))
    opponent = _open_program(against, program)
    return Opponent(opponent.name, opponent)


def sweep_like(
    opponent: Opponent | None, program: Program, flags: ProgramFlags, given: OtherKeys, plan: str | None, seed: int
) -> Sweep:
    """Against a point, what the flags leave open is as the point had it."""
    if opponent and opponent.program and (point := opponent.point) and not plan:
        values, own = allowed_values(opponent.program, point), flags_of(point, "all")
        given = OtherKeys({name: values[name] for name in values if name in program.params} | given, given.flags)
        variant = own.variant if point["variant"] in program.variants else None
        dataset = None if flags.dataset_tags or not program.reads_dataset else own.dataset
        flags = replace(flags, variant=flags.variant or variant, dataset=flags.dataset or dataset)
    return Sweep(program, flags, given, plan=plan, seed=seed)


def _open_program(against: Any, program: Program) -> Program:
    if isinstance(against, Mapping):
        return open_program(Target(name=f"{program.name}@old"), ProgramFlags(program=dict(against)))
    against = convert(against, str, "--against")
    if ":" not in against and Path(against).expanduser().is_dir():
        opponent = open_program(Target(), ProgramFlags(path=Path(against).expanduser()))
    else:
        target = Target.parse(against, "program")
        if target.module != "program":
            raise CkError(
                f"--against takes program:NAME, a directory, git:REV or point:ID, not {against}; see `compare`"
            )
        try:
            opponent = open_program(target, ProgramFlags())
        except NotFoundError as error:
            advice = "" if ":" in against else f"; for a revision, give --against=git:{against}"
            raise NotFoundError(f"{error}{advice}") from error
    return replace(opponent, name=f"{opponent.name}@old") if opponent.name == program.name else opponent


def _at_revision(program: Program, revision: str) -> Opponent:
    """A change may add the program or mend its description. One that git does not track would pass unseen for ever."""
    name, top = f"{program.name}@{revision}", top_of(program.directory)
    commit, own = resolve_commit(top, revision), program.directory.resolve().relative_to(top)
    # Whole top-level folders, since that revision may have kept a file elsewhere in them.
    outside = {path.resolve() for file, path in program.files.items() if file.startswith("..")}
    places = [path.relative_to(top).parts for path in outside if path.is_relative_to(top)]
    folders = sorted({str(own), *(parts[0] if parts[1:] else "." for parts in places)})
    tree = cached_program(digest_of(commit, folders))
    laid_out_once(tree, lambda stage: write_files(files_at(top, commit, folders), stage.resolve(), {}))
    description = DESCRIPTION_FILE if (program.directory / DESCRIPTION_FILE).exists() else ".cm/meta.json"  # CK's
    has_it = (tree / own / description).exists()
    if not has_it and not run_git(program.directory, "ls-files", description):
        advice = f"`git add` it, or run today's benchmark on both with --commits={revision},HEAD"
        raise CkError(f"git does not track {program.directory / description}; {advice}")
    try:
        return Opponent(name, replace(load_program(tree / own, name), commit=commit))
    except CkError as error:
        cause = f"cannot be read: {str(error).replace(f'{tree}/', '')}" if has_it else "does not exist"
        return Opponent(name, None, lack=f"nothing is compared, as {name} {cause}")


def measure_against(
    pairs: Mapping[Executor, list[Pair]],
    protocol: Protocol,
    record: RunRecord,
    flags: AgainstFlags,
) -> tuple[list[Point], dict[str, Any]]:
    """The points of both sides, and the keys that the comparison adds to the result."""
    protocol = replace(protocol, paired=True, seconds=4 * protocol.seconds)
    if not protocol.repetitions:
        count = sum(map(len, pairs.values()))
        max_time = protocol.max_time if protocol.max_noise else protocol.max_time / max(count, 1)
        protocol = replace(protocol, threshold=flags.threshold, cases=count, max_time=max_time)
    batches = {executor: [[job for job in pair if job] for pair in own] for executor, own in pairs.items()}
    programs = {side: job.program for own in pairs.values() for pair in own for side, job in enumerate(pair) if job}
    own_code = OwnCode(programs[0], programs[1]).check if len(programs) == 2 else None
    details = {
        job: {"of": programs[min(programs)].name, "pair": number, "side": side}
        for number, pair in enumerate(pair for own in pairs.values() for pair in own)
        for side, job in zip(("new", "old"), pair, strict=True)
        if job
    }
    measured = measure_batches(batches, protocol, record, own_code, details)
    sides = [[measured[job] if job else None for job in pair] for own in pairs.values() for pair in own]
    cases = [(pair_label(new, old, several_devices=len(pairs) > 1), new, old) for new, old in sides]
    comparison = compare_pairs(cases, threshold=flags.threshold, interleaved=True, strict=flags.strict)
    points = [point for pair in sides for point in pair if point]
    return points, {"rows": comparison["rows"], "comparison": comparison, "cases": cases}


def points_that_count(cases: list[tuple[str, Point | None, Point | None]]) -> list[Point]:
    """Those whose failure fails the run. The base's does not where an edit has mended it."""
    points = []
    for _, new, old in cases:
        is_mended = new and old and new["provenance"]["source_hash"] != old["provenance"]["source_hash"]
        points += [point for point in (new, None if is_mended else old) if point]
    return points
