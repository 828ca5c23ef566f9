"""Gathers all that `choose` would follow in an experiment into one rule, which an exporter writes as a function."""

import ast
import math
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence, Set
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from ckrepo import CkError
from ckrepo.terminal import count_of
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.common.metrics import Objective, ObjectiveFlags
from ckrepo_modules.common.point import device_of_run
from ckrepo_modules.device.description import Device
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.choices import ALL_VARIANTS, Case, choice_objective, overrules, standing_choice
from ckrepo_modules.experiment.labels import some
from ckrepo_modules.experiment.objectives import objective_of
from ckrepo_modules.experiment.revisions import latest_revisions
from ckrepo_modules.experiment.rules import ALWAYS, check_rule, is_at, is_name, rules_in_force
from ckrepo_modules.experiment.storage.records import Choice, Option, Rule
from ckrepo_modules.experiment.table import Table
from ckrepo_modules.program.description.model import Job, Problem, Program
from ckrepo_modules.run.guards import all_of, specialise
from ckrepo_modules.run.tuned import listed_values
from ckrepo_modules.run.tuned_program import find_program

_MOST_PROBLEMS = 10_000


class NoRuleError(CkError):
    """The experiment holds nothing that a function could follow."""


class Exported(NamedTuple):
    """Where its neighbours have no losses, each stands for one kept option, and the nearest comes first."""

    rule: Rule
    program: str
    about: list[str]  # sentences for a comment
    is_recorded: bool  # as a rule; otherwise it stands for the choices of single problems


def exported_rule(export: Export) -> Exported:
    entries, names = export.table.entries, set(export.table.column("program"))
    programs = {name: find_program(entries, name) if name else None for name in names}
    table = _current(export.table, programs.values())
    choices = _choices(table, objective_of(table, export.ranking)) if len(table) else []
    rules = rules_in_force(choices)
    if not choices:
        if len(table) < len(export.table) and any("rule" in choice for choice in export.table.choices):
            raise CkError(
                "the program was edited after it was tuned, so the rule no longer holds; run `autotune` again"
            )
        raise NoRuleError(_why_no_choices(table, export.ranking))
    error = CkError if _has_rule(choices) else NoRuleError
    for flag, found in {
        "--where": {choice["program"] for choice in choices},
        "--device": {" ".join(choice["device"][:2]).strip() for choice in choices},
        "--variant": {choice["among"] for choice in choices},
    }.items():
        if len(found) > 1:
            raise error(f"an exported function covers only one of {', '.join(sorted(found))}; choose with {flag}")
    if len(rules) > 1:
        where = "; ".join(one["rule"]["when"][:80] for one in rules)
        raise CkError(f"an exported function follows only one of the rules for {where}; choose with --where")
    cases = defaultdict(list)
    for choice in choices:
        if "rule" not in choice and not choice["dataset"]:
            cases[repr(Case.of_choice(choice))].append(choice)
    standing = list(filter(None, map(standing_choice, cases.values())))
    latest = max(rules or choices, key=lambda choice: choice["order"])
    facts = next((one for one in map(device_of_run, table.distinct_provenances) if _model(one) == latest["device"]), {})
    today = partial(_as_of_today, programs.get(latest["program"]), Device(-1, facts, {}))
    rule = _overruled(latest, standing, today) if rules else _nearest_choice(standing)
    _check(rule, error)
    rule["options"] = [today(option, rule) for option in rule["options"]]
    return Exported(rule, latest["program"], _about(latest, rule), bool(rules))


def _why_no_choices(table: Table, ranking: ObjectiveFlags) -> str:
    if len(table) and table.choices:
        objective, made_for = objective_of(table, ranking), list(map(choice_objective, table.choices))
        if not any(map(objective.agrees_with, made_for)):
            others = some(one.expression for one in made_for)
            advice = f"run `autotune --objective={shlex.quote(objective.expression)}`"
            return f"a function follows the choices, which were made for {others}; {advice}"
    return "the experiment has no tuning result for this revision; run `autotune` first"


def _current(table: Table, programs: Collection[Program | None]) -> Table:
    """The points of the programs as they are today, or where this machine lacks one, as they were last measured."""
    if not all(programs):
        return latest_revisions(table)
    hashes = {one for program in filter(None, programs) for one in program.hashes}
    return table.filter(source in hashes for source in table.column("source_hash"))


def _choices(table: Table, objective: Objective) -> list[Choice]:
    """Those that the points lead to, among all variants unless one was selected."""
    revisions = set(table.column("source_hash"))
    devices = [_model(device_of_run(one)) for one in table.distinct_provenances]
    points, variants = set(table.column("point")), set(table.column("variant"))
    choices = [
        choice
        for choice in table.choices
        if (choice["point"] in points or ("rule" in choice and choice["device"] in devices))
        and {one["source_hash"] for one in _winners(choice)} <= revisions
        and choice_objective(choice).agrees_with(objective)
        and not choice["cold_cache"]
    ]
    own = [choice for choice in choices if choice["among"] in variants]
    overall = [choice for choice in choices if choice["among"] == ALL_VARIANTS]
    if (
        len(variants) == 1
        and own
        and (len(set(table.whole.column("variant"))) > 1 or _has_rule(own) > _has_rule(overall))
    ):
        return own
    return overall or own


def _model(device: dict[str, Any]) -> list[str]:
    return list(Case.of(device, "", False, {}).device)


def _has_rule(choices: list[Choice]) -> bool:
    return any("rule" in choice for choice in choices)


def _winners(choice: Choice) -> Sequence[Choice | Option]:
    return choice["rule"]["options"][: choice["rule"]["kept"]] if "rule" in choice else [choice]


def _option(choice: Choice, guard: str) -> Option:
    return {"variant": choice["variant"], "tunables": choice["tunables"], "source_hash": "", "guard": guard}


def _overruled(ruling: Choice, standing: list[Choice], today: Callable[[Option, Rule], Option]) -> Rule:
    """The rule, with a branch in front for each problem whose own choice holds in its place."""
    check_rule(ruling["rule"])
    rule = ruling["rule"].copy()
    for choice in standing:
        if overrules(choice, ruling) and choice["problem"].keys() <= rule["params"].keys():
            here = is_at(choice["problem"])
            if choice["value"] is None or "reach" not in choice:  # `choose` gives the default there
                rule["when"] = all_of([rule["when"], f"not ({here})"])
            else:
                rule["when"] = rule["when"] if rule["when"] == ALWAYS else f"{rule['when']} or {here}"
                option = today(_option(choice, here), rule)
                rule["branches"] = [{"when": option["guard"], "order": [len(rule["options"])]}, *rule["branches"]]
                rule["options"] = [*rule["options"], option]
    return rule


def _nearest_choice(standing: list[Choice]) -> Rule:
    """With no rule, `choose` takes the winner of the nearest problem that has the same default, or else that."""
    choices = [choice for choice in standing if "reach" in choice]
    if not choices or len(choices) > _MOST_PROBLEMS:
        raise NoRuleError("these choices cannot be written as a function; `autotune --keep` makes a rule that can")
    params = max(choices, key=lambda choice: choice["order"])["reach"]["params"]
    choices = [choice for choice in choices if choice["problem"].keys() == params.keys()]
    axes, params = [], {name: dict(keys) for name, keys in params.items()}
    for name in sorted(filter(is_name, params)):
        values = list(dict.fromkeys(choice["problem"][name] for choice in choices))
        if any(map(_is_size, values)):
            axes += [name] * (len(values) > 1 or isinstance(values[0], int))
        elif len(values) == 1 and not isinstance(values[0], int | float):
            params[name]["only"] = values[0]

    def place(choice: Choice) -> list[float]:
        return [float(value) if _is_size(value) else 1.0 for value in (choice["problem"][name] for name in axes)]

    choices.sort(key=lambda choice: (-math.prod(place(choice)), place(choice)))  # the larger wins a tie
    options, defaults = [], {}
    for choice in choices:
        reach, problem = choice["reach"], choice["problem"]
        alike = [is_at({name: value for name, value in problem.items() if not _is_size(value)})]
        alike += [f"{name} > 0" for name in axes if _is_size(problem[name])]
        default = reach["default"]
        defaults[repr(default)] = default
        winner = _option(choice, reach["guard"]) if choice["value"] is not None else default
        options.append(winner | {"guard": all_of([*alike, default["guard"], winner["guard"]])})
    return {
        "keep": None,
        "params": params,
        "when": ALWAYS,
        "options": [*options, *defaults.values()],
        "kept": len(options),
        "branches": [],
        "neighbours": {"axes": axes, "power": 1, "places": list(map(place, choices)), "losses": []},
        "shapes": len(choices),
        "loss": {},
    }


def _as_of_today(program: Program | None, device: Device, option: Option, rule: Rule) -> Option:
    """An edit to the constraints or to the listed values makes no new revision, but `choose` heeds it."""
    if not program:
        return option
    variant = program.variants.get(option["variant"])
    if not variant or (tuning := listed_values(variant, option)).keys() != variant.tune.keys():
        return option | {"guard": "False"}
    fixed = {name: keys["only"] for name, keys in rule["params"].items() if "only" in keys}
    job, free = Job(program, variant, Problem(fixed), tuning, device), rule["params"].keys() - fixed.keys()
    conditions = _parts(option["guard"])
    for formula in (*variant.requires, *variant.constraints):
        with suppress(CkError, RecursionError):  # it needs a fact that was not recorded, such as the extensions
            if _needs_only(condition := specialise(formula, job, free), free):
                conditions += _parts(condition)
    return option | {"guard": all_of(conditions)}


def _parts(condition: str) -> list[str]:
    """What its `and` joins, so that `all_of` states each part once."""
    match parse_expression(condition).tree:
        case ast.BoolOp(op=ast.And(), values=parts):
            return list(map(ast.unparse, parts))
    return [condition]


def _is_size(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < 1e300


def _check(rule: Rule, error: type[CkError]) -> None:
    """What is exported gets compiled or imported, and a record may be a stranger's."""
    rule["params"] = params = {name: keys for name, keys in rule["params"].items() if is_name(name)}
    values = [value for option in rule["options"] for value in option["tunables"].values()]
    for value in (
        *values,
        *(keys.get(key, keys.get("default")) for keys in params.values() for key in ("default", "only")),
    ):
        if not (isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value))):
            raise error(f"the recorded value {str(value)[:40]!r} is no text or finite number")
    for text in (*expressions_of(rule), *(str(keys["like"]) for keys in params.values() if "like" in keys)):
        if not _needs_only(text, params.keys()):
            raise error(f"the condition {text[:80]!r} needs more than the sizes, so it cannot be exported")


def _needs_only(text: str, sizes: Set[str]) -> bool:
    expression = parse_expression(text)
    nodes = ast.walk(expression.tree)
    odd = any(isinstance(one, ast.Attribute) or (isinstance(one, ast.Name) and not is_name(one.id)) for one in nodes)
    return not odd and expression.names <= sizes


def expressions_of(rule: Rule) -> list[str]:
    return [
        rule["when"],
        *(option["guard"] for option in rule["options"]),
        *(one["when"] for one in (*rule["branches"], *rule.get("defaults", ()))),
        *([*near["axes"], *near.get("waves", ())] if (near := rule["neighbours"]) else ()),
    ]


def _about(choice: Choice, rule: Rule) -> list[str]:
    subject = f"the variant {choice['among']} of {choice['program']}" if choice["among"] else choice["program"]
    shapes = count_of(rule["shapes"], "shape")
    lines = [f"Picks a configuration for {subject} on {choice['device'][0]}. ck-lite tuned it on {shapes}."]
    if {"mean", "worst"} <= rule["loss"].keys():
        lines.append(
            "On other shapes, expect a mean loss of {mean:.1%}, and {worst:.1%} at worst.".format(**rule["loss"])
        )
    if only := [f"{name}={keys['only']}" for name, keys in rule["params"].items() if "only" in keys]:
        lines.append(f"It is for {', '.join(only)}.")
    lines += [] if choice["verified"] else ["It is not verified."]
    return ["".join(one if " " <= one <= "~" and one not in '*?"\\' else "_" for one in line) for line in lines]
