"""Writes a rule as one Python function. It does what `experiment/rules.py` does, in the same order."""

import ast
from collections.abc import Iterator

from ckrepo import CkError
from ckrepo_modules.autotune.export.rule import exported_rule, expressions_of
from ckrepo_modules.common.expressions import parse_expression
from ckrepo_modules.experiment.actions.export import Export
from ckrepo_modules.experiment.rules import ALMOST_ONE, ALWAYS, DEFAULT, LEAST_PLACE, picks_of
from ckrepo_modules.experiment.storage.records import Neighbours, Rule

_HELPERS = {
    "cdiv": "def cdiv(a, b): return -(-a // b)",
    "round_up": "def round_up(a, b): return -(-a // b) * b",
    "ceil": "def ceil(a): return int(-(-a // 1))",
    "floor": "def floor(a): return int(a // 1)",
    **{name: f"from math import {name}" for name in ("sqrt", "log2", "log10")},
}
_HOLDS = """\
def _holds(test):
    try:
        return test()
    except (ArithmeticError, LookupError, TypeError, ValueError):
        return False"""


def export_python(export: Export) -> str:
    rule, _, about, _ = exported_rule(export)
    params = rule["params"]
    signature = ", ".join(f"{name}={None if 'like' in keys else keys['default']!r}" for name, keys in params.items())
    body = [f'"""{about[0]}', "", *about[1:], "The answer is None where nothing that was tuned is valid.", '"""']
    body += "\n".join(_body(rule)).splitlines()
    text = "\n".join([f"def choose({signature}):", *(line and f"    {line}" for line in body), ""])
    if clash := _called([ast.parse(text)]) & params.keys():
        raise CkError(f"the parameter {min(clash)} hides Python's function of that name; rename it to export the rule")
    return text


def _body(rule: Rule) -> Iterator[str]:
    likes = {name: str(keys["like"]) for name, keys in rule["params"].items() if "like" in keys}
    called = _called([parse_expression(text).tree for text in (*expressions_of(rule), *likes.values())])
    yield from (_HELPERS[name] for name in sorted(called & _HELPERS.keys()))
    yield from (f"{name} = ({_code(like)}) if {name} is None else {name}" for name, like in likes.items())
    yield from ("", _HOLDS, "", "_options = [")
    for option in rule["options"]:
        yield f"    ({option['variant']!r}, {option['tunables']!r}, lambda: {_code(option['guard'])}),"
    yield "]"
    if rule["when"] != ALWAYS:
        yield from (f"if not {_test(rule['when'])}:", "    return None")
    yield "_default, _order = [], []"
    for number, one in enumerate(rule.get("defaults", ())):
        yield from (
            f"{'elif' if number else 'if'} {_test(one['when'])}:",
            f"    _default = [_options[{one['option']}]]",
        )
    for number, branch in enumerate(rule["branches"]):
        yield (
            "else:" if number and branch["when"] == ALWAYS else f"{'elif' if number else 'if'} {_test(branch['when'])}:"
        )
        yield f"    _order = {branch['order']}"
        if branch["when"] == ALWAYS:
            break
    else:
        if rule["neighbours"]:
            yield from ["else:"] if rule["branches"] else []
            yield from ("    " * bool(rule["branches"]) + line for line in _vote(rule["neighbours"], picks_of(rule)))
    sizes = ", ".join(f"{name!r}: {name}" for name in rule["params"])
    yield f"""\
_picks = [_one for _at in _order for _one in (_default if _at == {DEFAULT} else [_options[_at]])]
for _variant, _tunables, _guard in _picks + _options[{rule["kept"]}:]:
    if _holds(_guard):
        return {{"variant": _variant, "configuration": _tunables, "params": {{{sizes}}} | _tunables}}
return None"""


def _vote(near: Neighbours, picks: list[int]) -> Iterator[str]:
    here = ", ".join(f"max(float({_code(axis)}), {LEAST_PLACE})" for axis in near["axes"])
    yield f"_here = _holds(lambda: [{here}])"
    yield f"_scores = {[0.0] * len(picks) if near['losses'] else []}"
    yield "for _there, _losses in ["
    yield from (f"    ({place}, {near['losses'] and near['losses'][at]})," for at, place in enumerate(near["places"]))
    yield from ("]:", "    _ratio = 1.0", "    for _a, _b in zip(_here or [], _there):")
    yield "        _ratio = _ratio * _a / _b if _a > _b else _ratio * _b / _a"
    if near["losses"]:
        yield f"    _apart = {' * '.join([f'(_ratio - {ALMOST_ONE})'] * near['power'])}"
        yield "    _scores = [_score + _loss / _apart for _score, _loss in zip(_scores, _losses)]"
    else:
        yield "    _scores.append(_ratio)"
    if waves := near.get("waves"):
        yield f"_waves = _holds(lambda: [{', '.join(f'float({_code(one)})' for one in waves)}])"
        yield "_scores = [_score * _count for _score, _count in zip(_scores, _waves or [])]"
    yield f"_order = [] if _here is False or not _scores else sorted({picks}, key=_scores.__getitem__)"


def _code(expression: str) -> str:
    return ast.unparse(parse_expression(expression).tree)


def _test(condition: str) -> str:
    return condition if condition == ALWAYS else f"_holds(lambda: {_code(condition)})"


def _called(trees: list[ast.AST]) -> set[str]:
    calls = (node.func for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {call.id for call in calls if isinstance(call, ast.Name)}
