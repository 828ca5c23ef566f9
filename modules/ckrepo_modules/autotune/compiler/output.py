"""What `autotune --compiler-flags` prints."""

from typing import Any

from ckrepo.terminal import count_of
from ckrepo_modules.program.description.compiler_flags import USUAL_LEVEL
from ckrepo_modules.run.output import explain_failures, show_points, where_recorded


def show_flags(result: dict[str, Any]) -> str:
    if "searches" not in result:
        return f"{count_of(result['space_size'], 'flag')} of {count_of(len(result['options']), 'option')}"
    parts = [_show_search(result["program"], search) for search in result["searches"]]
    return "\n\n".join([*parts, *where_recorded(result)])


def _show_search(program: str, search: dict[str, Any]) -> str:
    if not (best := search["best"]):
        return "\n".join(explain_failures([search["default"]]))
    table = show_points(program, search.get("front", search["finalists"]))
    lines = [*(["the Pareto front:"] if "front" in search else []), table, ""]
    lines.append(
        f"tried {count_of(search['built'], 'set')} of {search['space_size']:,} flags in {search['seconds']:.1f} s, "
        f"and measured the {search['measured']:,} that gave distinct code"
    )
    if best is search["default"]:
        lines.append(f"no set has a confirmed gain over {USUAL_LEVEL}")
    else:
        measure = "as fast as" if search["objective"] == "time_ms" else f"better in {search['objective']} than"
        interval = " (95% interval {:.2f}..{:.2f})".format(*search["interval"]) if search["interval"] else ""
        gain = f"{search['gain']:.2f}x {measure} {USUAL_LEVEL}{interval}" if search["gain"] else "better"
        lines.append(f"{gain}: {search['compiler_flags']}")
        if not search["pruned"]:
            lines.append("the time ran out before each of these flags was shown to matter; raise --budget")
        if not search["taken_by_run"]:
            lines.append("to use them, give `run` --flags, or add them to the program's build")
    if not best["verified"]:
        lines.append("it is not verified, so flags that change arithmetic were left out")
    return "\n".join(lines)
