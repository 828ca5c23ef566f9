"""Where the user named no variant and the driver refuses a rewritten binary, the next variant that suits runs.

No driver promises to load one, so a refusal says nothing against the kernel. Every other failure stands.
"""

from ckrepo_modules.common.point import Point
from ckrepo_modules.engine.executor import Executor
from ckrepo_modules.engine.protocol import Protocol
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS
from ckrepo_modules.program.defaults import usual_job
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.runner import REFUSED
from ckrepo_modules.run.datasets import readers_of
from ckrepo_modules.run.measure import measure_jobs
from ckrepo_modules.run.tuned import Tuning


def fallback_note(refused: str, reason: str, taken: str) -> str:
    return f"{taken} runs in place of {refused}, as {reason}; `run --variant={refused}` shows the log"


def with_fallbacks(
    points: dict[Job, Point], executor: Executor, tuning: Tuning, protocol: Protocol, record: RunRecord
) -> dict[Job, Point]:
    """The points in their order, each refused one replaced. `tuning` gets a note of it."""
    taken = {
        job: other
        for job, point in points.items()
        if point.get("message", "").startswith(REFUSED) and (other := _next_job(job, tuning))
    }
    if not taken:
        return points
    for job, other in taken.items():
        tuning.origins.pop(job, None)
        tuning.notes[fallback_note(job.variant.name, points[job]["message"], other.variant.name)] = None
    measured = points | measure_jobs({executor: list(taken.values())}, protocol, record)
    in_order = [taken.get(job, job) for job in points]
    return with_fallbacks({job: measured[job] for job in in_order}, executor, tuning, protocol, record)


def _next_job(refused: Job, tuning: Tuning) -> Job | None:
    readers = readers_of(refused.problem.dataset, list(refused.program.variants.values()))
    rest = tuning.among([variant.name for variant in readers if variant is not refused.variant])
    if not (usual := usual_job(rest.program, refused.problem, refused.device)):
        return None
    job = rest.choose(usual, ALL_VARIANTS)
    tuning.origins |= rest.origins
    return job
