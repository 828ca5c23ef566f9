"""Translates the `meta.json` of a CK program into the description that `program.yaml` gives. It runs nothing."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from ckrepo import CkError, timer
from ckrepo.documents import read_mapping
from ckrepo.entries import tags_of
from ckrepo_modules.ck.libraries import Library, find_library
from ckrepo_modules.ck.program_commands import CK_VARIABLES, Commands, build_flags, literal

Description = dict[str, Any]
Translation = tuple[Description, dict[str, bytes]]  # with the files that it needs beside the program's own
_Value = str | int | float

_REPEAT = "CT_REPEAT_MAIN"
_OWN_FOLDER = "$#src_path#$"  # the one macro that a variable may hold
_COMPILERS = {"CK_CC": "$CC", "CK_CXX": "$CXX", "CK_FC": "$FC", "CK_NVCC": "$CUDACXX"}
_OLD_C = ["-std=gnu11", "-fcommon", "-fpermissive", "-w"]  # what compilers accepted when these programs were written
_LEVELS = ["-O3", "-O2", "-O1", "-O0"]
_HOOKS = ("pre_process_via_ck", "post_process_via_ck")
_OWN_BUILDS = ("use_compile_script", "compile_cmds", "link_cmds")
_TAKEN_NAMES = ("flags", "dataset", "device")


class _RunTime(Struct):
    run_cmd_main: str
    run_cmd_out1: str = ""
    run_cmd_out2: str = ""
    run_input_files: list[str] = []
    run_correctness_output_files: list[str] = []
    fine_grain_timer_file: str = ""
    pre_process_cmd: str = ""
    pre_process_cmds: list[str] = []
    post_process_cmd: str = ""
    post_process_cmds: list[str] = []
    pre_process_via_ck: Any = None
    post_process_via_ck: Any = None
    need_compute_device: str = ""


class _Dependency(Struct):
    tags: str | list[str] = ""
    sort: int = 0


class _Command(Struct):
    run_time: _RunTime
    dataset_tags: list[str] = []
    ignore_return_code: str = "no"
    run_vars: dict[str, _Value] = {}
    run_deps: dict[str, _Dependency] = {}


class _Meta(Struct):
    run_cmds: dict[str, _Command]
    source_files: list[str] = []
    target_file: str = ""
    compiler_env: str = ""
    no_compile: str = "no"
    process_in_tmp: str = "no"
    build_compiler_vars: dict[str, _Value] = {}
    compiler_flags_as_env: str = ""
    extra_ld_vars: str = ""
    include_dirs: list[str] = []
    linker_add_lib_as_env: list[str] = []
    compile_deps: dict[str, _Dependency] = {}
    run_deps: dict[str, _Dependency] = {}
    run_vars: dict[str, _Value] = {}


def translate(directory: Path) -> Translation | None:
    """None if the directory holds no program of CK's."""
    origin = directory / ".cm" / "meta.json"
    if not origin.is_file() or not {"run_cmds", "source_files"} & (document := read_mapping(origin)).keys():
        return None
    try:
        with timer("translate program"):
            if own := [key for key in _OWN_BUILDS if document.get(key) not in (None, {}, "", "no")]:
                raise CkError(f"it has build commands of its own ({own[0]}), which need CK's environment")
            return _Translator(directory, msgspec.convert(document, _Meta)).translation()
    except (CkError, msgspec.ValidationError) as error:
        raise CkError(f"CK's program {directory.name} cannot run here: {error}; see docs/ck-programs.md") from error


class _Translator:
    def __init__(self, directory: Path, meta: _Meta) -> None:
        self.directory, self.meta = directory, meta
        self.binary = meta.target_file or "a"
        self.params: dict[str, Any] = {}
        self.ck_keys: dict[str, str] = {}
        self.files: list[str] = []
        self.added: dict[str, bytes] = {}

    def translation(self) -> Translation:
        build = self._build() if self.meta.no_compile != "yes" else {}
        variants, refusals = {}, []
        for name in sorted(self.meta.run_cmds, key=lambda name: name != "default"):
            try:
                variants[name] = build | self._variant(self.meta.run_cmds[name], is_built=bool(build))
            except CkError as error:
                refusals.append(f"{error} (command {name!r})")
        if not variants:
            raise CkError(refusals[0] if refusals else "it has no run_cmds")
        for place, variant in enumerate(variants.values()):
            # Its commands do different work, so they are no rivals.
            variant |= {"suits": False} if place else {}
            variant |= {"note": f"left out: {'; '.join(refusals)}"} if refusals else {}
        files = list(dict.fromkeys([*self.files, *self.added]))
        description = {"params": self.params, "files": files, "variants": variants, "ck_keys": self.ck_keys}
        return {key: value for key, value in description.items() if value}, self.added

    def _parameter(self, group: str, name: str, value: _Value) -> str:
        """Declare it, and return its name. A macro and a variable may be called the same."""
        key, own = f"##choices#{group}{name}", re.sub(r"\W|^(?=\d)", "_", name)
        if key not in self.ck_keys:
            while own in self.params or own in _TAKEN_NAMES:
                own += "_"
            is_number = re.fullmatch(r"0|-?[1-9]\d{0,17}", str(value))
            is_formula = re.search("[*<]", str(value))  # alone, it would be worked out
            self.params[own] = int(value) if is_number else {"default": value} if is_formula else value
            self.ck_keys[key] = own
        return self.ck_keys[key]

    def _libraries(self, dependencies: dict[str, _Dependency]) -> Iterator[Library]:
        for dependency in sorted(dependencies.values(), key=lambda one: one.sort):
            if (tags := [tag for tag in tags_of({"tags": dependency.tags}) if tag]) and "compiler" not in tags:
                yield find_library(tags)

    def _build(self) -> Description:
        meta = self.meta
        if not (compiler := _COMPILERS.get(meta.compiler_env or "CK_CC")):
            raise CkError(f"it is built with {meta.compiler_env}; C, C++, Fortran and CUDA are supported")
        if not meta.source_files:
            raise CkError("it lists no source_files")
        if missing := [name for name in meta.source_files if not (self.directory / name).is_file()]:
            raise CkError(f"its source file {missing[0]} is missing")
        libraries = list(self._libraries(meta.compile_deps))
        self.added = {name: content for library in libraries for name, content in library.files.items()}
        macros = [
            f"-D{literal(name)}" + ("" if value == "" else f"={{{self._parameter('compiler_vars#', name, value)}}}")
            for name, value in meta.build_compiler_vars.items()
        ]
        # The other variables are those of its libraries, which bring their own flags.
        linked = [CK_VARIABLES[name] for name in meta.linker_add_lib_as_env if CK_VARIABLES.get(name)]
        step = [compiler, *(_OLD_C if compiler == "$CC" else ()), *build_flags(meta.compiler_flags_as_env), "{*flags}"]
        step += [*macros, *(f"-I{literal(folder)}" for folder in [".", *meta.include_dirs])]
        step += map(literal, ["-o", self.binary, *meta.source_files, *(one for lib in libraries for one in lib.flags)])
        step += [*build_flags(meta.extra_ld_vars), *linked]
        once = [[literal(word) for word in step] for library in libraries for step in library.steps]
        return {"tune": {"flags": _LEVELS}, **({"build_once": once} if once else {}), "build": step}

    def _variant(self, command: _Command, *, is_built: bool) -> Description:
        run, meta = command.run_time, self.meta
        if hooks := [key for key in _HOOKS if getattr(run, key)]:
            raise CkError(f"it needs a Python hook that runs inside CK ({hooks[0]})")
        list(self._libraries(meta.run_deps | command.run_deps))  # to name one that is missing
        env = self._environment(command)
        tags = [tag for tag in command.dataset_tags if tag]
        variables = {name: self.ck_keys.get(f"##choices#env#{name}") for name in env}
        commands = Commands(self.binary, variables, meta.process_in_tmp == "yes", bool(tags))
        streams: dict[str, list[str]] = {}  # of each file; both may go to one
        for file, stream in ((run.run_cmd_out1, "stdout"), (run.run_cmd_out2, "stderr")):
            streams.setdefault(file, []).append(stream)
        saves = [_saving(own, literal(file)) for file, own in streams.items() if file]
        finish = [commands.arguments(text) for text in (run.post_process_cmd, *run.post_process_cmds) if text]
        checked = [literal(one) for name in run.run_correctness_output_files for one in streams.get(name, [name])]
        keys = {
            "dataset_tags": tags,
            "prepare": [commands.arguments(text) for text in (run.pre_process_cmd, *run.pre_process_cmds) if text],
            **commands.main(run.run_cmd_main),
            "finish": finish and [*saves, *finish],
            "env": env | commands.env,
            "exit_status": command.ignore_return_code == "yes" and "any",
            "timer_file": run.fine_grain_timer_file,
            "repeat_variable": _REPEAT in meta.run_vars | command.run_vars and _REPEAT,
            "same_as_unoptimised": is_built and checked,
            "note": run.need_compute_device
            and f"it picks its own {run.need_compute_device} device, which is not recorded",
        }
        for name, value in commands.params.items():
            if self._parameter("run_cmd_key_", name, value) != name:
                raise CkError(f"its command's key {name} has the name of one of its variables")
        own = (path.name for path in sorted(self.directory.iterdir()) if not path.name.startswith((".", "tmp")))
        reads_any = commands.reads_any_file or _OWN_FOLDER in str(meta.run_vars | command.run_vars)
        self.files += own if reads_any else filter(self._has, run.run_input_files)
        return {key: value for key, value in keys.items() if value}

    def _environment(self, command: _Command) -> dict[str, str]:
        """A parameter has one default, so a variable that a command sets for itself is none. `--env.X` sets both."""
        env = {}
        for name, given in (self.meta.run_vars | command.run_vars).items():
            value = given.replace(_OWN_FOLDER, "./") if isinstance(given, str) else given
            if name != _REPEAT:
                is_shared = not any(name in one.run_vars for one in self.meta.run_cmds.values())
                env[name] = f"{{{self._parameter('env#', name, value)}}}" if is_shared else literal(value)
        return env

    def _has(self, name: str) -> bool:
        return (self.directory / name).exists()


def _saving(streams: list[str], file: str) -> list[str]:
    """The step that puts the command's output where CK's later steps look for it."""
    return ["cp", *streams, file] if len(streams) == 1 else ["sh", "-c", 'cat stdout stderr > "$0"', file]
