"""The bundled programs, and what they would choose on devices that are not here."""

import shutil
from pathlib import Path

from ckrepo_modules.device.description import Device, host_facts
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.limits import skip_reason, suits
from ckrepo_modules.program.loader import load_program
from programs import edit

ROOT = Path(__file__).resolve().parents[1]


def bundled(name):
    return load_program(ROOT / "entries" / "program" / name, name)


def with_edited_kernel(name, file, old, new):
    """A copy of a bundled program whose own kernel file hides the bundled one."""
    copy = Path(shutil.copytree(ROOT / "entries" / "program" / name, Path(name).absolute()))
    shutil.copytree(ROOT / "kernels" / name, copy / name)
    edit(copy / name / file, old, new)
    return copy


def device(kind, compute_units, local_kib, max_work_group_size, vector_width=1, compute_capability=0):
    facts = {
        "name": kind,
        "type": kind,
        "platform": "",
        "fp64": True,
        "compute_units": compute_units,
        "local_mem_size": local_kib * 1024,
        "max_work_group_size": max_work_group_size,
        "max_work_item_sizes": [max_work_group_size] * 3,
        "global_mem_size": 2**40,
        "max_alloc_size": 2**40,
        "vector_width": vector_width,
        "compute_capability": compute_capability,
    }
    return Device(0, facts, host_facts() | {"memory": 2**41}, backends={"opencl": 0})


DEVICES = {
    "cpu": device("cpu", 12, 32, 8192, vector_width=8),
    "gpu": device("gpu", 132, 48, 1024),
    "small gpu": device("gpu", 8, 32, 256),
}


def default_choice(program, problem, device_name):
    """The first variant that suits, whose default configuration must be within the device's limits."""
    jobs = (default_job(program, variant, problem, DEVICES[device_name]) for variant in program.variants.values())
    job = next(filter(suits, jobs))
    assert not skip_reason(job)
    return job.variant.name
