"""A device's peak bandwidth and peak rates, from the bundled program that is tagged for this."""

from typing import Any, NamedTuple

from ckrepo import CkError, Entry, Target
from ckrepo.dispatch import perform
from ckrepo.lookup import list_entries
from ckrepo.terminal import say
from ckrepo_modules.common.point import Point, Provenance
from ckrepo_modules.device.selection import NoDeviceError, all_backends, find_devices
from ckrepo_modules.experiment.points import read_points
from ckrepo_modules.experiment.search import find_experiments

TAG = "ceilings"


class Ceilings(NamedTuple):
    gbps: float
    gflops: float  # of float32 multiply-adds
    matrix_gflops: float  # of half-precision products on matrix units; 0 where none were measured
    origin: str


def find_ceilings(provenance: Provenance) -> Ceilings:
    """Recorded ones, from the same machine if there are any; else measured now, if the device is here."""
    program, device = _program(), provenance.get("device", {})
    points = (point for entry in find_experiments(program.name) for point in read_points(entry))
    recorded = [
        point
        for point in points
        if (point.get("program"), point["provenance"].get("device", {}).get("name"))
        == (program.name, device.get("name"))
    ]
    own = [point for point in recorded if _machine(point["provenance"]) == _machine(provenance)]
    if found := _peaks(program, own, "recorded") or _peaks(program, recorded, "recorded on another machine"):
        return found
    index = _local_index(device)
    if index is None:
        raise CkError(
            f"the ceilings of {device.get('name')} are not recorded, and it is not on this machine; where it is, run "
            f"`ck-lite run {program} --variant=all --record=ceilings`, and bring that experiment here"
        )
    say(f"measuring the device's ceilings; `ck-lite run {program} --variant=all --record=ceilings` keeps them")
    if found := _peaks(program, _measure(program, index), "measured now"):
        return found
    raise CkError(f"the ceilings could not be measured; `ck-lite run {program} --variant=all` tells why")


def _program() -> Entry:
    """Only a bundled one: drawing a plot must never execute a stranger's entry."""
    for entry in list_entries(Target("", "program", "")):
        if entry.repo.source == "bundled" and TAG in entry.meta.get("tags", ()):
            return entry
    raise CkError(f"no bundled program has the tag {TAG!r}; install ck-lite again")


def _machine(provenance: Provenance) -> Any:
    return provenance.get("host", {}).get("machine")


def _peaks(program: Entry, points: list[Point], origin: str) -> Ceilings | None:
    def peak(metric: str, *, on_matrix_units: bool = False) -> float:
        rates: list[float] = [
            point["metrics"].get(metric, 0)
            for point in points
            if point["status"] == "ok" and (point["variant"] in program.meta["on_matrix_units"]) == on_matrix_units
        ]
        return max(rates, default=0)

    found = Ceilings(peak("gbps"), peak("gflops"), peak("gflops", on_matrix_units=True), origin)
    return found if found.gbps > 0 and found.gflops > 0 else None


def _local_index(device: dict[str, Any]) -> int | None:
    """Work that ran on the host has no OpenCL platform; any driver for a CPU of that name will do for it."""
    try:
        named = [one for one in find_devices(all_backends()) if one.name == device.get("name")]
    except NoDeviceError:
        return None
    named.sort(key=lambda one: one.facts["platform"] != device.get("platform"))
    return named[0].index if named else None


def _measure(program: Entry, index: int) -> list[Point]:
    result = perform({"action": "run", "path": program.path, "variant": "all", "device": index})
    return [] if result["return"] else list(result["points"])
