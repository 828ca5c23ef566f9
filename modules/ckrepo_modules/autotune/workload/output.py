"""What `autotune` prints of a rule."""

import re
from typing import Any

from ckrepo.terminal import count_of, format_table
from ckrepo_modules.experiment.rules import ALWAYS, DEFAULT, describe_option
from ckrepo_modules.run.output import left_out

_MOST_SHAPES = 60
_TOO_UNSURE = 0.1  # a standard error of the mean loss


def show_rule(rule: dict[str, Any]) -> str:
    shapes, options = rule["shapes"], [*rule["configurations"], *rule["spares"]]
    kept = count_of(len(rule["configurations"]), "configuration")
    lines = [*_show_shapes(rule), "", f"the rule for {rule['device']} has {kept}:"]
    for number, option in enumerate(options, 1):
        spare = ", a fallback" * (number > len(rule["configurations"]))
        guard = "" if option["guard"] == ALWAYS else f", valid if {option['guard'][:100]}"
        lines.append(f"  #{number}  {describe_option(option)}{spare}{guard}")
    lines += _show_picks(rule)
    if known := [shape for shape in shapes if shape["loss"] is not None]:
        mean = sum(one["loss"] * one["weight"] for one in known) / sum(one["weight"] for one in known)
        worst = max(one["loss"] for one in known)
        lines.append(f"its loss against each shape's best, on the tuned shapes: mean {mean:.1%}, worst {worst:.1%}")
    if (mean := rule["mean_loss"]) is not None:
        error, worst, default = rule["mean_loss_error"], rule["worst_loss"], rule["default_loss"]
        lines.append(f"expected on other shapes: mean {mean:.1%} (standard error {error:.1%}), worst {worst:.1%}")
        if default is not None:
            advice = "; raise --keep, so that the rule can pick it" * (default < mean and not rule["defaults"])
            lines.append(f"the untuned default loses {default:.1%}{advice}")
    if len(shapes) > 1 and rule["mean_loss_error"] > _TOO_UNSURE:
        lines.append("that is too uncertain to go by; tune more shapes")
    if rule["keep"] is None:
        lines.append("without --keep, `run` uses each tuned shape's own best, and the rule for other shapes")
    return "\n".join(lines)


def _show_picks(rule: dict[str, Any]) -> list[str]:
    def named(text: str) -> str:
        for one in rule["defaults"]:
            text = text.replace(f"({one['when']})", f"(the default is #{one['option'] + 1})")
        return text

    if rule["axes"]:
        axes = (re.sub(r"^\d+ if (.*) else 1$", r"whether \1", named(axis)) for axis in rule["axes"])
        among = ", which may be the default" * bool(rule["defaults"])
        among += ", allowing for its waves of work-groups" * rule["counts_waves"]
        return [f"it picks the one that did best on the nearest tuned shapes, by {', '.join(axes)}{among}"]
    rows = [
        ("default" if one["order"][0] == DEFAULT else f"#{one['order'][0] + 1}", named(one["when"]))
        for one in rule["branches"]
    ]
    if len(rows) == 1:
        return ["it picks the default, as nothing did better"] * (rule["branches"][0]["order"][0] == DEFAULT)
    lines = [
        f"  {pick:{max(len(one) for one, _ in rows)}}  {'otherwise' if when == ALWAYS else f'if {when}'}"
        for pick, when in rows
    ]
    lines[_MOST_SHAPES:-1] = [f"  ... and {len(lines) - _MOST_SHAPES - 1:,} more"] * (len(lines) > _MOST_SHAPES + 1)
    return ["it picks the first whose condition holds:", *lines]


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
    return [table, *left_out(len(shapes) - len(cells))]
