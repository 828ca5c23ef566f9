"""Conclusions that are about more than one configuration: a history's steps, a rule, and a Pareto front."""

from collections.abc import Iterator

from ckrepo.terminal import count_of, first_few
from ckrepo_modules.common.limits import split_limit
from ckrepo_modules.common.metrics import describe_value
from ckrepo_modules.experiment.host_baselines import without_baselines
from ckrepo_modules.experiment.labels import labelled_groups, row_labels
from ckrepo_modules.experiment.rules import ALWAYS, describe_option
from ckrepo_modules.experiment.table import group_rows
from ckrepo_modules.history.timeline import is_history
from ckrepo_modules.plot.contract import Chart
from ckrepo_modules.plot.searches import find_fronts, front_metrics, has_rule, rules_of
from ckrepo_modules.report.history import describe_steps

Statement = tuple[str, list[str]]  # a sentence, and a list under it
_MOST_LINES = 12


def make_statements(chart: Chart) -> list[Statement]:
    steps = describe_steps(chart) if is_history(chart.history) else []
    found = [*steps, *_unmet_limit(chart), *_rules(chart), *_fronts(chart)][:_MOST_LINES]
    return [(sentence, first_few(lines, _MOST_LINES + 1)) for sentence, lines in found]


def _unmet_limit(chart: Chart) -> Iterator[Statement]:
    """Such a problem has no winner, so nothing else in the conclusion names it."""
    table = without_baselines(chart.table)
    if limit := split_limit(chart.y)[1]:
        values, problems = table.column(chart.y), labelled_groups(table, table.varying(table.problem_columns))
        if unmet := [label for label, rows in problems if all(values[row] is None for row in rows)]:
            yield f"No configuration has {limit}" + (" for:" if any(unmet) else "."), list(filter(None, unmet))


def _rules(chart: Chart) -> Iterator[Statement]:
    table = without_baselines(chart.table)
    if not has_rule(table):
        return
    for (device,), rows in group_rows(table, ["device"]).items():
        for rule in rules_of(table.take(rows), chart.objective()):
            shapes = "every shape" if rule["when"] == ALWAYS else f"the shapes where {rule['when']}"
            sentence = f"On {device}, a rule serves {shapes} with {count_of(rule['kept'], 'configuration')}"
            if loss := rule["loss"]:
                sentence += f". On shapes that were not tuned, it is estimated to lose {loss['mean']:.1%} on average"
                sentence += f" (standard error {loss['error']:.1%})" if "error" in loss else ""
                sentence += f" and {loss['worst']:.1%} at worst"
            sentence += ". ck-lite uses the rule even at tuned shapes where another configuration was faster" * (
                rule["keep"] is not None
            )
            kept = enumerate(rule["options"][: rule["kept"]], 1)
            yield f"{sentence}.", [f"#{number} {describe_option(option)}" for number, option in kept]


def _fronts(chart: Chart) -> Iterator[Statement]:
    table = without_baselines(chart.table)
    if not (metrics := front_metrics(table)):
        return
    labels, values = row_labels(table, ["variant", *table.varying(table.tunables)]), table.keys(metrics)
    quick = table.column("quick")
    for where, _, front in find_fronts(table, metrics, chart.ranking, table.varying(table.problem_columns)):
        lines = [
            f"{labels[row]}: {', '.join(map(describe_value, values[row], metrics))}" + " (quick trial)" * quick[row]
            for row in front
        ]
        size, names = count_of(len(front), "configuration"), " and ".join(metrics)
        yield f"The Pareto front of {names}{where and ' for ' + where} has {size}:", lines
