"""What `autotune` prints of a rule."""

from typing import Any

from ckrepo.terminal import count_of, format_table
from ckrepo_modules.experiment.rules import ALWAYS, describe_option

_MOST_SHAPES = 60


def show_rule(rule: dict[str, Any]) -> str:
    shapes, options = rule["shapes"], [*rule["configurations"], *rule["spares"]]
    kept = count_of(len(rule["configurations"]), "configuration")
    lines = [*_show_shapes(rule), "", f"the rule for {rule['device']} has {kept}:"]
    for number, option in enumerate(options, 1):
        spare = ", a spare" * (number > len(rule["configurations"]))
        guard = "" if option["guard"] == ALWAYS else f", valid if {option['guard'][:100]}"
        lines.append(f"  #{number}  {describe_option(option)}{spare}{guard}")
    if rule["axes"]:
        lines.append(f"it takes what did best on the shapes that are nearest in {', '.join(rule['axes'])}")
    elif len(rule["branches"]) > 1:
        lines.append("it takes the first that applies:")
        for branch in rule["branches"]:
            when = "otherwise" if branch["when"] == ALWAYS else f"if {branch['when']}"
            lines.append(f"  #{branch['order'][0] + 1}  {when}")
    if known := [shape for shape in shapes if shape["loss"] is not None]:
        mean = sum(one["loss"] * one["weight"] for one in known) / sum(one["weight"] for one in known)
        lines.append(f"its loss on these shapes: mean {mean:.1%}, worst {max(one['loss'] for one in known):.1%}")
    if rule["mean_loss"] is not None:
        lines.append(
            f"on other shapes, by cross-validation: mean {rule['mean_loss']:.1%}, worst {rule['worst_loss']:.1%}"
        )
    if rule["keep"] is None:
        lines.append("with no --keep, `run` takes each of these shapes' own best, and the rule elsewhere")
    return "\n".join(lines)


def _show_shapes(rule: dict[str, Any]) -> list[str]:
    shapes = rule["shapes"]
    rows = [{**shape["problem"], " weight": shape["weight"]} for shape in shapes]
    varying = [name for name in rows[0] if len({row.get(name) for row in rows}) > 1]
    varying = varying or [name for name, value in shapes[0]["problem"].items() if value != ""]
    cells = [
        [
            *map(row.get, varying),
            shape["value"],
            None if shape["configuration"] is None else f"#{shape['configuration'] + 1}",
            None if shape["loss"] is None else f"{shape['loss']:.1%}",
        ]
        for row, shape in zip(rows, shapes[:_MOST_SHAPES], strict=False)
    ]
    table = format_table([*map(str.strip, varying), f"best {rule['objective']}", "rule", "loss"], cells)
    more = len(shapes) - len(cells)
    return [table, *([f"... and {more:,} more; --out=json has them all"] if more else [])]
