"""The point: what `run` measures, importers yield, experiments store and every reader starts from."""

from typing import Any, Literal, Required, TypedDict, get_args

from ckrepo.timers import TimerRow

UNNAMED_VARIANT = "default"

Status = Literal["ok", "wrong_result", "build_failed", "launch_failed", "crashed", "timeout", "skipped"]
STATUSES: tuple[Status, ...] = get_args(Status)


# Columns that the table of points has of its own, so a parameter of such a name gets `param_` before it.
RESERVED_COLUMNS = frozenset(
    {"point", "experiment", "program", "variant", "dataset", "status", "message", "device", "device_type", "driver"}
    | {"machine", "ran_on", "origin", "verified", "source_hash", "run_id", "timestamp", "samples", "processes"}
    | {"time_ms", "time_ms_low", "time_ms_high", "gflops", "gbps", "max_abs_diff", "rel_error", "cold_cache", "quick"}
)
ORIGINAL = "ck_point"  # the key of provenance.details that holds a point as it was given to `add`
NOT_VERIFIED = "not verified: "  # starts the message of a point that is ok by a reference that verifies nothing


class Provenance(TypedDict, total=False):
    """What produced a point. Many points share one. Records get shared, so it holds no user, host name or path."""

    origin: Literal["measured", "imported", "added"]
    run_id: str  # one `run`, `autotune` or imported file
    action: str  # "run", "autotune", "replay", "import", ...
    version: str  # ck-lite's
    device: dict[str, Any]  # name, type ("cpu" or "gpu"), vendor, platform, driver, and limits
    host: dict[str, Any]  # machine (an anonymous id), cpu, cores, os, python
    ran_on: Literal["device", "host"]
    beside: dict[str, Any]  # for a variant that ran on the host: the GPU that the run was for
    source_hash: str  # the variant's revision
    format_1_hash: str  # what format 1 called the same source; its own points have none
    git: dict[str, Any]  # `commit`, and whether the work tree was `dirty`
    history: dict[str, int]  # the commit's `date` and `number`, where the point is of that commit as it stands
    sources: str  # the id under which the program's files were kept
    note: str  # the user's, on the run
    compiler: str  # its name and version
    quick: bool  # a search's quick trial
    clock_offset: float  # seconds that order the point after others whose timestamps lie in the future
    seed: int
    cold_cache: bool
    baseline: str  # the name of the program's baseline variant
    tunables: list[str]  # which of `params` are tunables; the others describe the problem
    swept: list[str]  # the tunables that this run varied
    ck_keys: dict[str, str]  # CK flat key -> expression
    metrics: dict[str, dict[str, Any]]  # metric -> its `unit` and `direction`, where those were declared
    details: dict[str, Any]  # whatever else the source of the point tells


NO_PROVENANCE: Provenance = {}  # shared, so never changed


def is_history_point(provenance: Provenance) -> bool:
    """Whether it is of a commit as that stands. A search's trials are no record of a commit's speed."""
    return (
        "commit" in provenance.get("git", ())
        and ("history" in provenance or not provenance["git"].get("dirty"))
        and provenance.get("action") != "autotune"
        and "side" not in provenance.get("details", ())
    )


class Point(TypedDict, total=False):
    point: str  # its id, 16 hex digits; the store gives one where it is absent
    timestamp: str  # ISO 8601 in UTC, with microseconds
    program: str
    variant: Required[str]
    dataset: str
    params: Required[dict[str, Any]]  # problem and tunable parameters, typed
    status: Required[Status]
    message: str  # one line: why it is not ok
    log: str  # the compiler's or the command's output, for a failure
    verified: bool
    checks: list[str]  # those that it passed
    metrics: Required[dict[str, float]]  # medians
    samples: Required[dict[str, list[float]]]  # metric -> raw values; never made up from a summary
    processes: list[int]  # for each sample, the number of the process that took it; absent: all in one
    crowding: float  # other tasks that wanted a core meanwhile, for each core; only for work on the CPU
    intervals: dict[str, list[float]]  # metric -> [low, high], where a source gives these in place of samples
    options: str  # the build options
    key: str  # a hash of all that must match for this point to stand in for a new measurement
    timers: list[TimerRow]
    provenance: Provenance
    reused: bool  # in a result only: it was taken from the experiment, not measured


def can_win(status: str, message: str | None) -> bool:
    """Where any result would have passed, the quickest may be the one that does nothing."""
    return status == "ok" and not (message or "").startswith(NOT_VERIFIED)


def is_failure(status: str) -> bool:
    return status not in ("ok", "skipped")


def describe_point(point: Point) -> str:
    """The configuration in a few words, such as `tiled n=1024 BM=64`."""
    words = [point["variant"], point.get("dataset", ""), *(f"{key}={value}" for key, value in point["params"].items())]
    return " ".join(word for word in words if word)


def tunables_of(point: Point) -> dict[str, Any]:
    return {name: value for name, value in point["params"].items() if name in point["provenance"].get("tunables", ())}


def problem_of(point: Point) -> dict[str, Any]:
    """The parameters that are not tunables."""
    tunables = point["provenance"].get("tunables", ())
    return {name: value for name, value in point["params"].items() if name not in tunables}


def device_of_run(provenance: Provenance) -> dict[str, Any]:
    """The device that a run was for. A variant on the host runs beside it."""
    return provenance.get("beside") or provenance.get("device", {})


def run_device(point: Point) -> dict[str, Any]:
    return device_of_run(point["provenance"])
