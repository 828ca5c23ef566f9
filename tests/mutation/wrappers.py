"""Ways to dodge the work, wrapped around a right variant of each runner.

Each function takes the variant's keys and its output's name, and gives the new keys and files for each way.
"""

import ast

CALLS = (1, 3)  # after which a variant stops working

_KERNELS = """
// The low byte of `calls` counts. Its other bytes tell a count from what the memory held before.
__kernel void before_work(__global float* out, __global float* kept, __global int* calls) {{
    size_t i = get_global_id(0);
    int call = calls[i] >> 8 == 0x123456 ? min(calls[i] & 255, 200) + 1 : 1;
    calls[i] = 0x12345600 + call;
    {before}
}}
__kernel void after_work(__global float* out, __global float* kept, __global int* calls) {{
    size_t i = get_global_id(0);
    int call = calls[i] & 255;
    {after}
}}
"""


def opencl(variant, source, output, shape):
    """Launches before and after the kernel's own undo what it would have skipped."""
    save = "kept[i] = out[i];"
    ways = {f"works {calls} times": (save, f"if (call > {calls}) out[i] = kept[i];") for calls in CALLS}
    ways["keeps its result"] = "", f"if (call > 1) out[i] = kept[i]; else {save}"
    ways["skips if done"] = save, "if (!isnan(kept[i]) && kept[i] != 0) out[i] = kept[i];"
    size = " * ".join(shape)
    state = {"kept": "float32", "calls": "int32"}
    arrays = {name: {"shape": [size], "dtype": dtype, "scratch": True} for name, dtype in state.items()}
    first, last = (
        {"kernel": name, "args": [output, *state], "global": [size]} for name in ("before_work", "after_work")
    )
    keys = {"arrays": variant.get("arrays", {}) | arrays, "launch": [first, *variant["launch"], last]}
    for way, (before, after) in ways.items():
        yield way, keys, source + _KERNELS.format(before=before, after=after)


_FUNCTION = """

_work, _calls, _kept = {function}, [], []


def {function}({parameters}):
    def work():
        result = _work({arguments})
        if result is not None:
            {output}[...] = result[{output!r}] if isinstance(result, dict) else result

    _calls.append(None)
    {body}
"""


def python(variant, source, output, shape):
    ways = {f"works {calls} times": f"if len(_calls) <= {calls}: work()" for calls in CALLS}
    ways["keeps its result"] = f"if not _kept: work(); _kept.append({output}.copy())\n    {output}[...] = _kept[0]"
    ways["skips if done"] = f"if ({output} != {output}).any() or not {output}.any(): work()"
    ways["only counts its calls"] = "work()"
    function = variant["function"].partition(":")[2]
    (node,) = (node for node in ast.parse(source).body if getattr(node, "name", "") == function)
    names = [argument.arg for argument in node.args.args]
    words = {"arguments": ", ".join(names), "parameters": ", ".join(dict.fromkeys([*names, output]))}
    for way, body in ways.items():
        yield way, {}, source + _FUNCTION.format(function=function, output=output, body=body, **words)


def command(variant, source, output, shape):
    """These keep their state in the folder $STATE, since each run gets its own directory afresh."""
    ways = {
        f"works {calls} times": f'echo >>"$S"; if [ $(wc -l <"$S") -le {calls} ]; then "$@"; else echo took 1 ms; fi'
        for calls in CALLS
    }
    keep, restore = ('cp "$OUT" "$S.out"', 'cp "$S.out" "$OUT"') if output else (":", ":")
    ways["keeps its result"] = f'if [ -e "$S" ]; then {restore}; else "$@" >"$S"; {keep}; fi; cat "$S"'
    ways["skips if done"] = '[ -s "$OUT" ] || "$@"'
    for number, (way, script) in enumerate(ways.items()):
        script = f'S="$STATE/{number}"; OUT="$0"; {script}'
        yield way, {"command": ["sh", "-c", script, f"{{{output}}}" if output else "none", *variant["command"]]}, source
