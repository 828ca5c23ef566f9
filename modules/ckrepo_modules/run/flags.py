"""The flags that say which program runs, on what and where, and the program and values that they name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ckrepo import CkError, Target
from ckrepo.actions import OtherKeys, spell_flag
from ckrepo.lookup import find_entry
from ckrepo.terminal import say
from ckrepo.values import Seconds
from ckrepo_modules.engine.protocol import DEFAULT_TIMEOUT
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Program
from ckrepo_modules.program.loader import load_inline_program, load_program


@dataclass(frozen=True)
class ObserverFlags:
    """
    Args:
        observe: Observers, which add metrics to each point: energy, or one that a plugin provides.
    """

    observe: list[str] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.observe or ()))


@dataclass(frozen=True)
class ProgramFlags:
    """
    Args:
        path: A directory with a program.yaml, used in place of an entry.
        program: The program as a dict, with source text, functions and arrays; for access().
        variant: The variants, or all.
        dataset: The datasets, for a program that reads one.
        dataset_tags: Use every dataset that has all of these tags.
        device: cpu, gpu, an index or part of a name; a list, or all. By default the first working GPU, else a CPU.
        cluster: The address of a Dask scheduler, or its scheduler file, to use its workers' devices.
        timeout: The limit for a point's build, and for each of its launches.
        cmd_key: CK's name for --variant.
        dataset_uoa: CK's name for --dataset.
    """

    path: Path | None = None
    program: dict[str, Any] | None = None
    variant: list[str] | None = None
    dataset: list[str] | None = None
    dataset_tags: list[str] | None = None
    device: list[str] | None = None
    cluster: str | None = None
    timeout: Seconds = DEFAULT_TIMEOUT
    cmd_key: list[str] | None = None
    dataset_uoa: list[str] | None = None

    def __post_init__(self) -> None:
        for own, alias in (("variant", "cmd_key"), ("dataset", "dataset_uoa")):
            if theirs := getattr(self, alias):
                object.__setattr__(self, own, list(dict.fromkeys([*(getattr(self, own) or ()), *theirs])))
                object.__setattr__(self, alias, None)  # or `replace` would bring them back


def open_program(target: Target, flags: ProgramFlags) -> Program:
    if flags.program is not None:
        if flags.path:
            raise CkError("give the program as a dict or with --path, not both")
        return load_inline_program(flags.program, target.name or "inline", "the program")
    if flags.path:
        directory = flags.path.resolve()
        directory = directory.parent if directory.name == DESCRIPTION_FILE else directory
        return load_program(directory, target.name or directory.name)
    if not target.name:
        raise CkError("name a program, as in program:NAME, or its directory with --path; `list program` shows them")
    entry = find_entry(target._replace(module="program"), only=True)
    return load_program(entry.path, entry.name)


def program_values(program: Program | None, keys: OtherKeys) -> OtherKeys:
    """The values of parameters and tunables. `--param.NAME` reaches one that has the name of a flag."""
    values = OtherKeys({}, keys.flags)
    for key, value in keys.items():
        nested = key in ("param", "env", "compiler_vars") and isinstance(value, Mapping)
        for full, item in [(f"{key}.{one}", value[one]) for one in value] if nested else [(key, value)]:
            name = parameter_named(program, full) if program else full.removeprefix("param.")
            if name in values:
                raise CkError(f"the parameter {name} is given twice")
            values[name] = item
    for name in sorted(program.settable - values.keys()) if program else ():
        if keys.flags.get(name):
            say(f"note: {spell_flag(name)} is ck-lite's own flag; --param.{name} sets the program's {name}")
    return values


def parameter_named(program: Program, key: str) -> str:
    """CK's `env.X` and `compiler_vars.X` set the parameter that `ck_keys` gives for them, if there is one."""
    name = str(program.spec.ck_keys.get(f"##choices#{key.replace('.', '#')}")) if "." in key else None
    return name if name in program.params else key.removeprefix("param.")
