"""`run --against`: two programs or revisions, interleaved, with verdicts."""

import tarfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

from ckrepo import CkError, Target, home
from ckrepo.actions import OtherKeys
from ckrepo.errors import NotFoundError
from ckrepo.files import staged_directory
from ckrepo.values import Fraction, convert
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, describe_point, run_device
from ckrepo_modules.compare.verdicts import compare_pairs, raise_on_bad_news
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.program.description.model import Program
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.repo.git import GitError, run_git, shallow_advice
from ckrepo_modules.run.flags import ProgramFlags, open_program
from ckrepo_modules.run.measure import measure_batches
from ckrepo_modules.run.own_code import OwnCode
from ckrepo_modules.run.pairs import Pair
from ckrepo_modules.run.recorded import allowed_values, flags_of, point_anywhere, program_as_recorded
from ckrepo_modules.run.sweep import Sweep

_GIT, _POINT = "git:", "point:"


@dataclass(frozen=True)
class AgainstFlags:
    """
    Args:
        against: The old side of a comparison: program:NAME, a directory, git:REVISION of this program, point:ID as
            it was recorded, or a dict.
        threshold: With --against, the change that counts as faster or slower.
        strict: With --against, fail on an inconclusive case too.
    """

    against: str | dict[str, Any] | None = None
    threshold: Fraction = 0.05
    strict: bool = False

    def raise_on_bad_news(self, result: dict[str, Any]) -> None:
        raise_on_bad_news(result["comparison"], result)


class Opponent(NamedTuple):
    """Its name differs from the program's, so that their points stay apart."""

    program: Program
    point: Point | None = None  # whose configuration it runs in


def open_opponent(against: Any, program: Program) -> Opponent:
    if isinstance(against, str) and against.startswith(_POINT):
        point, holders = point_anywhere(against.removeprefix(_POINT), program.name)
        return Opponent(program_as_recorded(point, holders, f"{program.name}@{point['point'][:8]}"), point)
    return Opponent(_open_program(against, program))


def sweep_like(
    opponent: Opponent | None, program: Program, flags: ProgramFlags, given: OtherKeys, plan: str | None, seed: int
) -> Sweep:
    """Against a point, what the flags leave open is as the point had it."""
    if opponent and (point := opponent.point) and not plan:
        values, own = allowed_values(opponent.program, point), flags_of(point, "all")
        given = OtherKeys({name: values[name] for name in values if name in program.params} | given, given.flags)
        variant = own.variant if point["variant"] in program.variants else None
        dataset = None if flags.dataset_tags or not program.spec.dataset else own.dataset
        flags = replace(flags, variant=flags.variant or variant, dataset=flags.dataset or dataset)
    return Sweep(program, flags, given, plan=plan, seed=seed)


def _open_program(against: Any, program: Program) -> Program:
    if isinstance(against, Mapping):
        return open_program(Target(name=f"{program.name}@old"), ProgramFlags(program=dict(against)))
    if (against := convert(against, str, "--against")).startswith(_GIT):
        revision = against.removeprefix(_GIT)
        directory, commit = _check_out(program, revision)
        return replace(load_program(directory, f"{program.name}@{revision}"), commit=commit)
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


def _check_out(program: Program, revision: str) -> tuple[Path, str]:
    """The program's directory as it was at a revision, with the directories beside it that it reads; and the commit."""
    try:
        return _unpacked(program, revision)
    except (GitError, tarfile.TarError) as error:
        advice = shallow_advice(program.directory)
        raise CkError(f"git cannot give {program.directory} at {revision!r}: {error}{advice}") from error


def _unpacked(program: Program, revision: str) -> tuple[Path, str]:
    top = Path(run_git(program.directory, "rev-parse", "--show-toplevel").strip())
    commit = run_git(top, "rev-parse", "--verify", "--end-of-options", f"{revision}^{{commit}}").strip()
    own = program.directory.resolve().relative_to(top)
    outside = {path.resolve().parent for name, path in program.files.items() if name.startswith("..")}
    folders = sorted({str(own), *(str(path.relative_to(top)) for path in outside if path.is_relative_to(top))})
    tree = home.cache_dir() / "programs" / digest_of(commit, folders)
    if not tree.exists():
        with NamedTemporaryFile() as archive, suppress(FileExistsError), staged_directory(tree) as stage:
            run_git(top, "archive", "--format=tar", f"--output={archive.name}", commit, "--", *folders)
            with tarfile.open(archive.name) as files:
                files.extractall(stage, filter="data")
    return tree / own, commit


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
    measured = measure_batches(batches, protocol, record, own_code)
    sides = [[measured[job] if job else None for job in pair] for own in pairs.values() for pair in own]
    cases = [(_label(new, old, several_devices=len(pairs) > 1), new, old) for new, old in sides]
    comparison = compare_pairs(cases, threshold=flags.threshold, interleaved=True, strict=flags.strict)
    points = [point for pair in sides for point in pair if point]
    return points, {"rows": comparison["rows"], "comparison": comparison}


def _label(*sides: Point | None, several_devices: bool) -> str:
    first, *others = filter(None, sides)
    rivals = "".join(f" vs {other['variant']}" for other in others if other["variant"] != first["variant"])
    return describe_point(first) + rivals + (f" on {run_device(first)['name']}" if several_devices else "")
