"""Opens the devices that a program's variants need and the flags name, here or on a cluster."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from ckrepo import CkError
from ckrepo.settings import load_settings
from ckrepo_modules.device.description import HOST
from ckrepo_modules.device.selection import choose_devices
from ckrepo_modules.engine.executor import Executor, LocalExecutor
from ckrepo_modules.engine.multi_device import group_by_model
from ckrepo_modules.program.description.model import Program, Variant
from ckrepo_modules.program.runner import find_runner
from ckrepo_modules.run.flags import ProgramFlags


@contextmanager
def open_executors(program: Program, flags: ProgramFlags) -> Iterator[list[Executor]]:
    """One executor for each model of device that the flags name."""
    chosen = program.variants_named(flags.variant)
    # Variants for the host alone still run beside the device of the program's others, if there is one.
    backends = _backends(chosen) or _backends(program.variants.values())
    needed = _backends(variant for variant in chosen if not find_runner(variant.runner).also_on_host)
    if backends and program.spec.library:  # the reference runs where a variant of that library would
        backends = list(dict.fromkeys([*backends, find_runner(program.spec.library).backend]))
    usual = (load_settings().device or "").split(",") if backends else []
    wishes = flags.device or [wish.strip() for wish in usual if wish]
    with ExitStack() as stack:

        def find(wishes: list[str], backends: list[str]) -> list[Executor]:
            if not flags.cluster:
                return list(map(LocalExecutor, choose_devices(wishes, backends)))
            from ckrepo_modules.engine.cluster.client import cluster_executors

            return stack.enter_context(cluster_executors(flags.cluster, program, wishes, backends))

        try:
            executors = find(wishes, backends)
        except CkError:
            if needed or not backends:
                raise
            executors = find(flags.device or [], [])
        yield [stack.enter_context(executor) for executor in group_by_model(executors)]


def _backends(variants: Iterable[Variant]) -> list[str]:
    return list(dict.fromkeys(name for variant in variants if (name := find_runner(variant.runner).backend) != HOST))
