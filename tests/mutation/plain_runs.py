"""Spells a variant out for the oracle. ck-lite works out its formulas and draws its inputs, but runs nothing."""

import re
from functools import partial

import numpy as np

from mutation import oracle
from mutation.subjects import KERNELS


def plain_run(mutant, draws):
    """`draws` are the `JobData` of the mutant's job, one for each seed."""
    data, keys = draws[0], mutant.keys
    job, arrays = data.job, data.job.variant.arrays
    inputs = [{name: np.array(draw[name]) for name in arrays if arrays[name].has_data} for draw in draws]
    unset = {name: data.layout(name) for name in arrays if not arrays[name].has_data}
    blank = {name: np.full(shape, np.nan if dtype.kind == "f" else -1, dtype) for name, (shape, dtype) in unset.items()}
    spell = {"opencl": _kernel, "python": _function, "command": _command}[job.variant.runner]
    output = next(iter(data.outputs), None)
    return partial(getattr(oracle, job.variant.runner), inputs, output, blank, **spell(job, keys, mutant.file))


def _kernel(job, keys, file):
    def argument(text):
        scalar = re.fullmatch(r"(\w+)\((.*)\)", text)
        return np.dtype(scalar[1]).type(job.value(scalar[2])) if scalar else text

    def sizes(formulas):
        return formulas and tuple(map(job.size, formulas))

    macros = job.tuning | {name: job.value(formula) for name, formula in keys.get("defines", {}).items()}
    return {
        "platform": job.device.facts["platform"],
        "source": file.read_text(),
        "options": [f"-I{file.parent}", f"-I{KERNELS}", *(f"-D{name}={value}" for name, value in macros.items())],
        "launches": [
            (launch["kernel"], [*map(argument, launch["args"])], sizes(launch["global"]), sizes(launch.get("local")))
            for launch in keys["launch"]
        ],
    }


def _function(job, keys, file):
    function, setup = (keys.get(key, "").partition(":")[2] for key in ("function", "setup"))
    return {"file": str(file), "function": function, "setup": setup, "names": job.params}


def _command(job, keys, file):
    names = job.params | {name: f"{name}.bin" for name in job.variant.arrays}

    def filled(words):
        return list(filter(None, (word.replace("{*", "{").format_map(names) for word in words)))

    return {"directory": file.parent, "build": filled(keys.get("build", ())), "words": filled(keys["command"])}
