"""The old side of `run --against`: another program, a revision or a recorded point."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys
from ckrepo.errors import NotFoundError
from ckrepo.values import convert
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.point import Point, problem_of
from ckrepo_modules.program.description.layout import cached_program, laid_out_once
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, ENV_PREFIX, Program
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.repo.commits import files_at, folder_at, resolve_commit, top_of, write_files
from ckrepo_modules.repo.git import run_git
from ckrepo_modules.run.flags import ProgramFlags, open_program
from ckrepo_modules.run.recorded import allowed_values, flags_of, point_anywhere, program_as_recorded
from ckrepo_modules.run.sweep import Sweep

_GIT, _POINT = "git:", "point:"


class Opponent(NamedTuple):
    """Its name differs from the program's, so that their points stay apart."""

    name: str
    program: Program | None  # None if the base lacks it, or has one that cannot be read
    point: Point | None = None  # whose configuration it runs in
    note: str = ""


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
        values, own = allowed_values(opponent.program, point, given), flags_of(point, "all")
        variant = own.variant if point["variant"] in program.variants else None
        dataset = None if flags.dataset_tags or not program.reads_dataset else own.dataset
        kept = set(program.params)
        for name in problem_of(point).keys() - opponent.program.params.keys():  # a command's variable, or a dataset's
            theirs, named = (variant, flags.variant) if name.startswith(ENV_PREFIX) else (dataset, flags.dataset)
            kept |= {name} if theirs and named in (None, theirs) else set()
        given = OtherKeys({name: values[name] for name in values if name in kept} | given, given.flags)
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
    commit, today = resolve_commit(top, revision), program.directory.resolve().relative_to(top)
    description = DESCRIPTION_FILE if (program.directory / DESCRIPTION_FILE).exists() else ".cm/meta.json"  # CK's
    inside = [name for name, path in program.files.items() if path == program.directory / name and name[0] not in "./"]
    own = folder_at(top, commit, today, description, [today / name for name in inside])
    # Whole top-level folders, since that revision may have kept a file elsewhere in them.
    outside = {path.resolve() for file, path in program.files.items() if file.startswith("..")}
    places = [path.relative_to(top).parts for path in outside if path.is_relative_to(top)]
    folders = sorted({str(own), *(parts[0] if parts[1:] else "." for parts in places)})
    tree = cached_program(digest_of(commit, folders))
    laid_out_once(tree, lambda stage: write_files(files_at(top, commit, folders), stage.resolve(), {}))
    has_it = (tree / own / description).exists()
    if not has_it and not run_git(program.directory, "ls-files", description):
        advice = f"`git add` it, or run today's benchmark on both with --commits={revision},HEAD"
        raise CkError(f"git does not track {program.directory / description}; {advice}")
    try:
        note = "" if own == today else f"{name} is {own}, which git sees as renamed"
        return Opponent(name, replace(load_program(tree / own, name), commit=commit), note=note)
    except CkError as error:
        cause = f"cannot be read: {str(error).replace(f'{tree}/', '')}" if has_it else "does not exist"
        return Opponent(name, None, note=f"nothing is compared, as {name} {cause}")
