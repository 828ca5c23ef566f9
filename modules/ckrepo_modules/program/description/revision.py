"""A variant's revision: a hash of all in its program that a result depends on, and of nothing else.

Which configurations exist, and which is tried first, changes no result. So `tune`'s values, `defaults` and the
conditions are left out, as are comments, plans and other variants.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from ckrepo_modules.common.digests import PICKLED, digest_of
from ckrepo_modules.program.description.schema import Array, ProgramSection, VariantSection

_WORD = re.compile(r"\w+")
_TAKES_ANY_NAME = re.compile(r"[(,]\s*\*\*\w")  # a function with **arguments


def revision_of(
    name: str,
    section: VariantSection,
    runner_keys: Mapping[str, Any],
    program: ProgramSection,
    arrays: Mapping[str, Array],
    digests: Mapping[str, str],
    paths: Iterable[Path],
) -> str:
    """`arrays` are the program's own. `digests` and `paths` are those of the variant's files."""
    work = [getattr(program if getattr(section, key) is None else section, key) for key in ("flops", "bytes")]
    own = [name, section.runner, runner_keys, sorted(section.tune), section.derived, section.arrays, work]
    judges = [program.reference, program.trivial_reference, program.tolerance, program.check]
    judges += [program.library] if program.library else []
    shared = {**program.derived, **arrays}
    outputs = [key for key, array in arrays.items() if array.output]
    used = _used(shared, str([own, judges, outputs]), paths)
    return digest_of(msgspec.to_builtins([own, judges, used], str_keys=True, enc_hook=repr), digests)


def _used(shared: Mapping[str, Any], description: str, paths: Iterable[Path]) -> dict[str, Any]:
    """A name counts as used wherever it stands as a word, in the description or in Python code."""
    words = set(_WORD.findall(description))
    for path in paths:
        code = path.read_text(errors="replace") if path.suffix == ".py" else ""
        if path.suffix == PICKLED or _TAKES_ANY_NAME.search(code):
            return dict(shared)
        words.update(_WORD.findall(code))
    used: dict[str, Any] = {}
    while found := {name: shared[name] for name in words & shared.keys() - used.keys()}:
        used |= found
        words.update(_WORD.findall(str(list(found.values()))))
    return used
