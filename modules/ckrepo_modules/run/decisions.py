"""The choices that a sweep or a search has earned the right to record."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from ckrepo import Entry
from ckrepo_modules.common.metrics import Objective
from ckrepo_modules.common.point import Point, is_failure
from ckrepo_modules.engine.run_record import RunRecord
from ckrepo_modules.experiment.choices import ALL_VARIANTS, choice_objective, decide, overrules, winner_id
from ckrepo_modules.experiment.order import offset_past, shifted, timestamp_now
from ckrepo_modules.experiment.storage.records import Choice, Rule
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.run.guards import reach_of
from ckrepo_modules.run.stored_choices import job_id
from ckrepo_modules.run.tuned import Tuning
from ckrepo_modules.run.tuned_program import note_program


def record_sweep(record: RunRecord, tuning: Tuning, points: Mapping[Job, Point]) -> None:
    """A sweep decides only among the values that `run` may take."""
    problems: dict[object, dict[Job, Point]] = defaultdict(dict)
    for job, point in points.items():
        if not job.variant.unlisted(job.tuning):
            problems[job.problem.key][job] = point
    contested = [
        own for own in problems.values() if len(own) > 1 or any(is_failure(one["status"]) for one in own.values())
    ]
    if record.entry and contested:
        order = _next_order(tuning)
        _add(record, tuning, [one for own in contested for one in _choices(tuning, own, record.entry, order, None)])


def record_search(record: RunRecord, tuning: Tuning, points: Mapping[Job, Point], finalists: Sequence[Point]) -> None:
    """`points` are those of one problem."""
    if record.entry and points:
        _add(record, tuning, list(_choices(tuning, points, record.entry, _next_order(tuning), finalists)))


def record_rule(record: RunRecord, tuning: Tuning, among: str, rule: Rule, points: Sequence[Point]) -> None:
    """`points` has one for each kept configuration. The rule lapses if the first is deleted."""
    choice = decide(points[:1], tuning.objective or Objective(), among, _next_order(tuning))
    verified = all(point.get("verified") for point in points)
    _add(record, tuning, [choice | {"problem": {}, "dataset": "", "verified": verified, "quick": False, "rule": rule}])


def _add(record: RunRecord, tuning: Tuning, choices: list[Choice]) -> None:
    record.add_choices(choices)
    if record.entry:
        note_program(record.entry, tuning.program)


def _next_order(tuning: Tuning) -> str:
    return shifted(timestamp_now(), offset_past(max((one.latest["order"] for one in tuning.recorded), default="")))


def _choices(
    tuning: Tuning, points: Mapping[Job, Point], entry: Entry, order: str, finalists: Sequence[Point] | None
) -> Iterator[Choice]:
    """One among all variants and one for each, as far as the default was met. `finalists` is None for a sweep."""
    problem = next(iter(points)).problem
    searched = set() if finalists is None else {job.variant.name for job in points}
    ids, overall = {job: job_id(job) for job in points}, False
    for among in [ALL_VARIANTS, *dict.fromkeys(job.variant.name for job in points)]:
        scope = tuning.scope(among, problem)
        earlier = sorted(tuning.current(scope), key=lambda origin: origin.choice["order"])
        default = tuning.default(scope, problem)
        winner = tuning.winner(default, among) if default else None
        # A sweep that names no objective must not undo a search for another one than time.
        objective = tuning.objective or (choice_objective(winner[1].choice) if winner else Objective())
        rivals = {
            ids[job]: point
            for job, point in points.items()
            if (job.variant.name == among or not (among or job.variant.baseline or job.variant.suits is False))
            and (is_failure(point["status"]) or objective.value(point) is not None or objective.is_beyond_limit(point))
        }
        if not rivals or not default:
            continue
        incumbent = rivals.get(job_id(winner[0])) if winner else None
        met = overall or incumbent is not None or job_id(default) in rivals or default.variant.name in searched
        overall = overall or (met and not among)
        if met and (searched or len(rivals) > 1 or (incumbent and is_failure(incumbent["status"]))):
            leaders = [point for point in finalists or () if any(point is rival for rival in rivals.values())]
            winners = {winner_id(origin.choice) for origin in earlier}
            choice = decide(list(rivals.values()), objective, among, order, finalists=leaders, earlier_winners=winners)
            if reach := reach_of(next(job for job in points if ids[job] == winner_id(choice)), default, among):
                choice["reach"] = reach
            last, rule = earlier[-1] if earlier else None, tuning.rule(scope, problem)
            repeats = last and (last.entry.cid, last.choice | {"order": order}) == (entry.cid, choice)
            if not (last and repeats) or (rule and not overrules(last.choice, rule.choice)):
                yield choice
