"""`add program`."""

from pathlib import Path
from typing import Any, Literal

from ckrepo import CkError, Entry, Target
from ckrepo.edits import create_entry
from ckrepo.files import copy_contents
from ckrepo_modules.entry.edits import NewEntry
from ckrepo_modules.entry.queries import load
from ckrepo_modules.program.loader import load_program

_TEMPLATES = Path(__file__).parent / "templates"


def add_program(
    target: Target,
    *,
    path: Path | None = None,
    template: Literal["opencl", "cuda", "triton", "torch", "native", "c", "command", "python"] | None = None,
    new: NewEntry,
) -> dict[str, Any]:
    """Create a program, from a directory or from a template that runs as it is.

    Args:
        path: A directory with a program.yaml, which is copied. With --template, a new directory to write.
        template: The kind of program to start from.
    """
    if path and template:
        if path.exists() and any(path.iterdir()):
            raise CkError(f"{path} is not empty; drop --template to add what it holds, or name a new directory")
        path.mkdir(parents=True, exist_ok=True)
        copy_contents(_TEMPLATES / template, path)
        return {"path": str(path.resolve())}
    source = _TEMPLATES / template if template else path and path.resolve()
    target = target._replace(name=target.name or (source.name if path and source else ""))
    if source:
        program = load_program(source, target.name)
        if outside := [name for name in program.files if name.startswith("..")]:
            raise CkError(f"{source} uses {outside[0]}, which a copy would lose; move it inside, or use `run --path`")

    def fill(entry: Entry) -> None:
        if source:
            copy_contents(source, entry.path)

    return load(create_entry(target, new.laid_over({}), fill=fill, uid=new.data_uid, title=new.data_name))
