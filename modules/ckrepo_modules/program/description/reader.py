"""Checks the parts of `program.yaml`, so that each mistake is reported with its key, and notes the files they name."""

import ast
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ckrepo.errors import CkError, suggest
from ckrepo_modules.common.digests import PICKLED
from ckrepo_modules.common.expressions import ExpressionError, parse_expression
from ckrepo_modules.program.description.naming import named_files
from ckrepo_modules.program.description.schema import DTYPES, Formula, split_vector
from ckrepo_modules.program.description.spelling import as_wanted, fields_of

T = TypeVar("T")

INCLUDE = re.compile(r'^[ \t]*#[ \t]*include\b[ \t]*(?:["<]([^">\n]+)[">])?.*$', re.MULTILINE)
_INCLUDE_OPTION = re.compile(r"-(?:I|iquote|isystem)(.*)")
_HEADER_SUFFIXES = (".h", ".hpp", ".cl", ".clh", ".inc", ".cuh")
_PLAIN_WORDS = {"object": "keys and values", "array": "a list", "str": "text", "int": "a whole number"}
_PLAIN_WORDS |= {"float": "a number", "bool": "true or false", "null": "nothing"}


class Function(NamedTuple):
    """`file.py:name`, where `file` is a key of the program's files."""

    file: str
    name: str


def kernel_library() -> Path:
    return Path(str(import_module("ckrepo_kernels").__file__)).parent


class Reader:
    """`names` are those that expressions may use; None allows any. `files` grows: relative name -> where it is."""

    def __init__(self, origin: Path, key: str = "", names: Iterable[str] | None = ()) -> None:
        self.origin = origin
        self.directory = origin.parent
        self.key = key
        self.names = None if names is None else set(names)
        self.files: dict[str, Path] = {}
        self.named: set[str] = set()  # the files that the description names, or Python code imports
        self._real = cache(os.path.realpath)
        self._headers: set[str] = set()
        self._code: dict[str, str] = {}  # the C-like files that have been read
        self._guessed_in: set[str] = set()  # the folders of an #include that a macro gives

    def error(self, key: str, problem: str) -> CkError:
        place = ".".join(filter(None, (self.key, key))).replace("..", ".").replace(".[", "[").lstrip(".")
        return CkError(f"{self.origin}: {place}: {problem}" if place else f"{self.origin}: {problem}")

    def section(self, value: Any, kind: type[T], key: str, *, also_known: Iterable[str] = ()) -> T:
        """`value` as the msgspec type `kind`."""
        self._check_keys(value, kind, key, set(also_known), set())
        try:
            return msgspec.convert(as_wanted(value, kind), kind)
        except msgspec.ValidationError as error:
            problem, _, path = str(error).partition(" - at ")
            place = key + path.rpartition("$")[2].rstrip("`")
            raise self.error(place, re.sub(r"`([^`]*)`", _in_plain_words, problem).lower()) from error

    def _check_keys(self, value: Any, kind: Any, key: str, also_known: set[str], above: set[str]) -> None:
        """msgspec would find an unknown or missing key too, but could not say what was meant."""
        if isinstance(value, list):
            for place, item in enumerate(value):
                self._check_keys(item, kind, f"{key}[{place}]", also_known, above)
        elif isinstance(value, dict) and (fields := fields_of(kind)):
            known = {*fields, *also_known}
            for name in (str(name) for name in value if name not in fields):
                if name.count(")") > name.count("("):
                    raise self.error(key, "put quotes around an expression that has a comma")
                advice = "; indent it one level less" if name in above else suggest(name, known)
                raise self.error(key, f"unknown key {name!r}{advice}")
            for name, field in fields.items():
                if field.required and name not in value:
                    raise self.error(key, f"add the key {name!r}")
                self._check_keys(value.get(name), field.type, f"{key}.{name}", set(), known)

    def expression(self, formula: Any, key: str, extra_names: Iterable[str] = ()) -> None:
        if formula is None:
            return
        if not isinstance(formula, Formula):
            raise self.error(key, "expected an expression; put quotes around one that starts with [ or {")
        try:
            used = parse_expression(formula).names if isinstance(formula, str) else set()
        except ExpressionError as error:
            raise self.error(key, str(error)) from error
        if self.names is not None and (unknown := used - self.names - set(extra_names)):
            name = min(unknown)
            raise self.error(key, f"unknown name {name!r}{suggest(name, self.names)}")

    def expressions(self, formulas: Sequence[Any] | dict[str, Any], key: str, extra_names: Iterable[str] = ()) -> None:
        for position, formula in formulas.items() if isinstance(formulas, dict) else enumerate(formulas):
            self.expression(
                formula, f"{key}[{position}]" if isinstance(position, int) else f"{key}.{position}", extra_names
            )

    def element_type(self, formula: str | None, key: str) -> None:
        """The name of a type, or an expression that gives one."""
        if formula is None or formula in DTYPES:
            return
        if vector := split_vector(formula):
            element, width = vector
            side = 4 if width == 3 else width  # three elements take the room of four
            raise self.error(
                key, f"for {formula}, give the dtype {element} and a last dimension of {side} in the shape"
            )
        if formula.isidentifier() and self.names is not None and formula not in self.names:
            raise self.error(key, f"no element type {formula!r}{suggest(formula, DTYPES)}")
        self.expression(formula, key)

    def find(self, name: str, *, library: bool = True, is_named: bool = True) -> str | None:
        """Note a file of the program, or else a bundled kernel, and return its key in `files`."""
        name = os.path.normpath(name)
        for root in (self.directory, kernel_library()) if library and not name.startswith("..") else (self.directory,):
            if os.path.isfile(root / name):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
                self.files[name] = root / name
                self.named.update([name] if is_named else ())
                return name
        return None

    def file(self, name: str, key: str) -> str:
        if found := self.find(name):
            return found
        beside = [path.name for path in self.directory.iterdir() if path.suffix == Path(name).suffix]
        raise self.error(key, f"no file {name!r}{suggest(name, beside)}")

    def matching_files(self, pattern: str, key: str) -> None:
        """Note a file, all in a directory, or those that match a wildcard."""
        import glob

        folder = Path(*takewhile(lambda part: not glob.has_magic(part), Path(pattern).parts))
        matched = glob.glob(pattern, root_dir=self.directory, recursive=True) or [self.file(pattern, key)]  # noqa: PTH207
        for name in matched:
            below = glob.glob("**", root_dir=self.directory / name, recursive=True)  # noqa: PTH207
            for file in [name, *(f"{name}/{child}" for child in below if "__pycache__" not in child)]:
                self._find_in(folder, file)

    def _find_in(self, folder: Path, name: str) -> str | None:
        """Naming a folder does not name what a link in it leads to outside."""
        path = os.path.join(self.directory, name)  # noqa: PTH118 (a folder may hold thousands, and Path is slow)
        parent, last = os.path.split(path)
        real = self._real(path) if os.path.islink(path) else f"{self._real(parent).rstrip('/')}/{last}"  # noqa: PTH114
        bound = self._real(os.path.join(self.directory, folder)).rstrip("/")  # noqa: PTH118
        return self.find(name, library=False, is_named=f"{real}/".startswith(f"{bound}/"))

    def function(self, reference: str, key: str) -> Function:
        file, _, name = reference.rpartition(":")
        if not file.endswith((".py", PICKLED)) or not name.isidentifier():
            raise self.error(key, f"expected file.py:function, not {reference!r}")
        found = self.file(file, key)
        if found.endswith(".py"):
            self.note_imports(found)
        return Function(found, name)

    def note_imports(self, name: str) -> None:
        """Note the program's own modules that a Python file imports."""
        modules = set()
        with suppress(SyntaxError, ValueError):  # loading it reports that
            for node in ast.walk(ast.parse(self.files[name].read_bytes())):
                if isinstance(node, ast.Import):
                    modules |= {alias.name for alias in node.names}
                elif isinstance(node, ast.ImportFrom) and node.module:
                    modules.add(node.module)
        folder = Path(name).parent
        base = self.directory / folder
        for top in {module.partition(".")[0] for module in modules}:
            package = (folder / path.relative_to(base) for path in (base / top).rglob("*.py"))
            if (module := str(folder / f"{top}.py")) not in self.files and self.find(module, library=False):
                self.note_imports(module)
            for file in map(str, package):
                if file not in self.files and self._find_in(folder / top, file):
                    self.note_imports(file)

    def text(self, name: str) -> str:
        return self.files[name].read_text("utf-8-sig", "replace")

    def find_include(self, included: str, includer: str, folders: Sequence[str] = ("",)) -> str | None:
        candidates = (str(Path(folder, included)) for folder in (str(Path(includer).parent), *folders))
        return next(filter(None, map(self._find_header, candidates)), None)

    def _find_header(self, name: str) -> str | None:
        if found := self.find(name, is_named=False):
            self._headers.add(found)
        return found

    def note_includes(self, name: str, folders: Sequence[str] = ("",)) -> None:
        """Note what a C-like file includes. Where a macro names the file, any header may be meant."""
        text = self._code[name] = self.text(name)
        for directive in INCLUDE.finditer(text):
            known = set(self.files)
            if directive[1]:
                self.find_include(directive[1], name, folders)
            else:
                self._guessed_in.update(folders)
                self.note_headers_in("")
            for added in self.files.keys() - known:
                self.note_includes(added, folders)

    def note_headers_in(self, folder: str) -> None:
        for path in (self.directory / folder).rglob("*"):
            if path.suffix in _HEADER_SUFFIXES:
                self._find_header(str(folder / path.relative_to(self.directory / folder)))

    def declared_files(self) -> set[str]:
        """Those that the program names. Any other may be private, and is never shared."""
        if not self._guessed_in:
            return self.named | self._headers
        code = self._code | {self.origin.name: self.origin.read_text(errors="replace")}
        return named_files(self.named | {self.origin.name}, self._headers, code, self._guessed_in)


def include_folders(words: Sequence[str]) -> list[str]:
    """Where a compiler with these arguments looks for headers; "" is the program's directory."""
    pairs = zip(words, [*words[1:], ""], strict=False)
    return ["", *(found[1] or following for word, following in pairs if (found := _INCLUDE_OPTION.fullmatch(word)))]


def _in_plain_words(types: re.Match[str]) -> str:
    return " or ".join(_PLAIN_WORDS.get(name, name) for name in types[1].split(" | "))
