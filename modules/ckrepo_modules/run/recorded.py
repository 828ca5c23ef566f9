"""From a recorded point back to what ran: its program as it was, and its configuration."""

import os
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ckrepo import CkError, Entry, Target
from ckrepo.lookup import list_entries
from ckrepo_modules.common.point import Point, run_device
from ckrepo_modules.common.privacy import recorded_params, recorded_value
from ckrepo_modules.device.selection import all_backends, find_devices
from ckrepo_modules.experiment.search import find_experiments
from ckrepo_modules.experiment.selection import match_point
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.program.description.compiler_flags import only_optimises
from ckrepo_modules.program.description.layout import cached_program, laid_out_once, nested_root
from ckrepo_modules.program.description.model import ENV_PREFIX, Program
from ckrepo_modules.program.description.schema import Scalar
from ckrepo_modules.program.loader import load_program
from ckrepo_modules.program.runner import taking_flags
from ckrepo_modules.repo.sources import NotKeptError, Sources, read_sources
from ckrepo_modules.run.flags import ProgramFlags
from ckrepo_modules.run.sweep import Sweep


def point_in(entry: Entry, start: str) -> Point:
    """The one whose id starts so. An experiment of one point needs no id."""
    table = Table.load([entry])
    ids = table.column("point")
    if not ids:
        raise CkError(f"{entry} has no points")
    if not start and len(ids) > 1:
        raise CkError(f"{len(ids)} points of {entry} match; choose one with --point=ID, from `ck-lite table {entry}`")
    return table.points([ids.index(match_point(start, ids, entry)) if start else 0])[0]


def point_anywhere(start: str, program: str) -> tuple[Point, list[Entry]]:
    """A point, and the experiments that hold it. Those of this program are searched first."""
    for entries in (find_experiments(program), list_entries(Target("", "experiment", ""))):
        found: dict[str, list[Entry]] = {}
        for entry in entries if start else ():
            for id_ in Table.load([entry]).column("point"):
                if id_.startswith(start.lower()):
                    found.setdefault(id_, []).append(entry)
        if len(found) > 1:
            raise CkError(f"{len(found)} points start with {start!r}; give more of the id")
        for id_, holders in found.items():
            return point_in(holders[0], id_), holders
    raise CkError(f"no experiment has a point {start!r}; `ck-lite revisions experiment:NAME` shows some")


def check_repeatable(point: Point) -> None:
    if point["provenance"].get("origin") != "measured":
        raise CkError(f"point {point['point']} was not measured by ck-lite, so no program here can repeat it")
    if "source_hash" not in point["provenance"]:
        raise CkError(f"point {point['point']} has no program; give its command to `ck-lite time` again")


def sources_of(point: Point, entries: Iterable[Entry]) -> Sources:
    check_repeatable(point)
    try:
        if "sources" not in point["provenance"]:
            raise NotKeptError("its run did not keep them")
        return read_sources(point["provenance"]["sources"], entries)
    except NotKeptError as error:
        raise NotKeptError(f"the sources of point {point['point']} are not available: {error}") from error


def write_sources(sources: Sources, root: Path) -> Path:
    """Write them below `root`, but over nothing, and return the program's directory."""
    directory = nested_root(root, sources.listing)
    paths = {name: Path(os.path.normpath(directory / name)) for name in sources.listing}
    for path in paths.values():
        folders = (folder for folder in path.parents if folder.is_relative_to(root) and folder != root)
        blocking = [folder for folder in folders if folder.is_symlink() or folder.is_file()]
        if taken := [path] if os.path.lexists(path) else blocking:
            raise CkError(f"{taken[0]} exists, so nothing was written; choose another --path")
    for name, path in paths.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = 0o777 if sources.listing[name].executable else 0o666
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
            stream.write(sources.contents[name])
    return directory


def program_as_recorded(point: Point, entries: Iterable[Entry], name: str) -> Program:
    sources = sources_of(point, entries)
    root = laid_out_once(cached_program(sources.id), lambda stage: write_sources(sources, stage))
    program = load_program(nested_root(root, sources.listing), name)
    if point["provenance"]["source_hash"] not in program.variant(point["variant"]).hashes:
        outside = ", ".join(file for file in program.files if file not in sources.listing)
        cause = f"{outside} was not kept, and differs" if outside else "a file outside its sources is gone"
        raise CkError(f"point {point['point']} cannot run as it was: {cause}")
    return replace(program, is_inline=bool(point["provenance"].get("details", {}).get("inline")))


def flags_of(point: Point, device: str | None = None) -> ProgramFlags:
    """The point's variant and dataset, and its device if this machine has that."""
    dataset = [point["dataset"]] if point.get("dataset") else None
    return ProgramFlags(variant=[point["variant"]], dataset=dataset, device=[device] if device else _device_of(point))


def sweep_of(point: Point, program: Program, flags: ProgramFlags) -> Sweep:
    return Sweep(program, flags, allowed_values(program, point), seed=point["provenance"].get("seed", 0))


def _device_of(point: Point) -> list[str] | None:
    recorded = run_device(point)
    if recorded.get("platform") == "host":
        return None
    same = [
        one
        for one in find_devices(all_backends())
        if all(one.facts[key] == recorded.get(key) for key in ("name", "platform"))
    ]
    return [str(same[0].index)] if same else None


def allowed_values(program: Program, point: Point, given: Collection[str] = ()) -> dict[str, list[Scalar]]:
    """A record may be a stranger's, so it can set nothing that `program.yaml` does not offer.

    Such a value is left out if its name is among those `given`, since the user's own takes its place.
    """
    variant = taking_flags(program, point["params"]).variant(point["variant"])
    values: dict[str, list[Scalar]] = {}
    for name, value in recorded_params(point["params"]).items():
        parameter = program.params.get(name)
        listed: Any = variant.tune.get(name) or ([parameter.default, *(parameter.choices or ())] if parameter else [])
        same = [one for one in listed if one is not None and recorded_value(one) == value][:1]
        is_free = name not in variant.tune and not (parameter and isinstance(value, str))
        if name.startswith(ENV_PREFIX):  # text could name a library to load
            is_free = str(value).isdigit()
        is_free |= only_optimises(name, value, variant.tune.get(name, ()))
        if isinstance(value, Scalar) and (is_free or same):
            values[name] = [value] if is_free else same
        elif name not in given:
            raise CkError(
                f"the point has {name}={str(value)[:80]!r}, which the program does not list; give it to `run` as a flag"
            )
    return values
