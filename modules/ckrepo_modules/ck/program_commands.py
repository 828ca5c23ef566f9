"""Turns the shell commands of a CK program, with their macros, into lists of arguments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ckrepo import CkError
from ckrepo.values import split_words

_MACRO = re.compile(
    r"\$#dataset_path#\$\$#(?P<file>dataset_filename)#\$"
    r"|\$#env1(?:_set)?#\$(?P<spelled>\w+)\$#env2(?:_set)?#\$|\$<<(?P<variable>\w+)>>\$|\$#(?P<macro>\w+)#\$"
)
_ABOVE = re.compile(r"""(?<![^\s"'=<])\.\./""")  # CK works in tmp/, one level below the program's files
_NEEDS_SHELL = re.compile(r"""[|&;<>()$`*?~\\\n#[]|^\s*\w+=""")
_INPUT = re.compile(r"""\s<\s*("[^"]*"|[^\s"'<]+)\s*$""")
_MARK = re.compile("\ue000(\\d+)\ue001")  # stands for a value while the text is split
_QUOTED_OR_BARE_MARK = re.compile(rf""""[^"]*"|'[^']*'|(?<!\S){_MARK.pattern}(?!\S)""")
_PATH = re.compile(r"dataset\.(file|names?|directory)\b")
_TEXTS = {"src_path": "./", "src_path_local": "./", "dir_sep": "/", "script_ext": ".sh"}
_DATASET = {"dataset_path": "dataset.directory + '/'", "dataset_filename": "dataset.name"}
# What CK's descriptions of compilers set on Linux. Those with no text matter only on other systems.
CK_VARIABLES = {
    "CK_EXTRA_LIB_M": "-lm",
    "CK_EXTRA_LIB_DL": "-ldl",
    "CK_EXTRA_LIB_Z": "-lz",
    "CK_COMPILER_FLAG_PTHREAD_LIB": "-pthread",
    "CK_COMPILER_FLAG_OPENMP": "-fopenmp",
    "CK_LINKER_FLAG_OPENMP": "-fopenmp",
    "CK_COMPILER_FLAG_STD90": "-std=c90",
    "CK_COMPILER_FLAG_STD99": "-std=c99",
    "CK_COMPILER_FLAG_CPP0X": "-std=c++0x",
    "CK_COMPILER_FLAG_CPP11": "-std=c++11",
    "CK_COMPILER_FLAG_CPP14": "-std=c++14",
    "CK_CXX_EXTRA": "",
    "CK_ENV_LIB_STDCPP_STATIC": "",
    "CK_ENV_LIB_STDCPP_INCLUDE": "",
    "CK_ENV_LIB_STDCPP_INCLUDE_EXTRA": "",
    "CK_ENV_COMPILER_PYTHON_FILE": "python3",
    "CK_PYTHON_BIN": "python3",
}


def literal(text: Any) -> str:
    """Text that a description passes on as it is."""
    return str(text).replace("{", "{{").replace("}", "}}")


def build_flags(text: str) -> list[str]:
    """Flags that name CK's variables, such as `$<<CK_EXTRA_LIB_M>>$`."""

    def value(found: re.Match[str]) -> str:
        if (name := found["variable"] or found["spelled"]) not in CK_VARIABLES:
            raise CkError(f"its build needs {found[0]}, which only CK's environment sets")
        return CK_VARIABLES[name]

    return [literal(word) for word in split_words(_MACRO.sub(value, text))]


@dataclass
class Commands:
    """Those of one of `run_cmds`. The last three fields gather what they need."""

    binary: str
    variables: Mapping[str, str | None]  # of the environment -> their parameters, if they are any
    in_tmp: bool
    has_dataset: bool
    params: dict[str, str] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    reads_any_file: bool = False  # of the program's, since its arguments do not tell which

    def main(self, text: str) -> dict[str, Any]:
        """The keys `command` and `stdin`."""
        if _INPUT.search(text) and not _NEEDS_SHELL.search(_MACRO.sub("x", rest := _INPUT.sub(r" \1", text))):
            *command, stdin = self.arguments(rest)
            return {"command": command, "stdin": re.sub(r"^\{\*", "{", stdin)}
        return {"command": self.arguments(text)}

    def arguments(self, text: str) -> list[str]:
        formulas: list[str] = []
        marked = _MACRO.sub(lambda found: self._expand(found, formulas), text.strip())
        marked = _ABOVE.sub("./", marked) if self.in_tmp else marked
        if _NEEDS_SHELL.search(marked):
            self.reads_any_file = True
            return ["sh", "-c", literal(_MARK.sub(lambda mark: self._variable(formulas[int(mark[1])]), marked))]
        for place in (int(found[1]) for found in _QUOTED_OR_BARE_MARK.finditer(marked) if found[1]):
            # As in a shell, a value outside quotes gives several arguments, or none. A dataset's path stays whole.
            formulas[place] = formulas[place] if _PATH.match(formulas[place]) else f"*{formulas[place]}"
        words = split_words(marked)
        words[:1] = ["python3" if word == "python" else word for word in words[:1]]
        self.reads_any_file |= any(word.endswith(("./", ".sh")) for word in words)
        return [_MARK.sub(lambda mark: f"{{{formulas[int(mark[1])]}}}", literal(word)) for word in words]

    def _variable(self, formula: str) -> str:
        """A value reaches a shell in a variable, so that it is never read as code."""
        name = f"CK_LITE_{len(self.env)}"
        self.env[name] = f"{{{formula}}}"
        return f"${{{name}}}"

    def _expand(self, found: re.Match[str], formulas: list[str]) -> str:
        variable, macro = found["variable"] or found["spelled"], found["macro"] or ""
        if parameter := self.variables.get(variable):
            formulas.append(parameter)
        elif variable in self.variables:
            return f"${{{variable}}}"
        elif variable:
            if variable.startswith("CK_") and variable not in CK_VARIABLES:
                raise CkError(f"its command needs {variable}, which only CK's environment sets")
            return CK_VARIABLES.get(variable, f"${{{variable}}}")
        elif macro == "BIN_FILE" or macro in _TEXTS:
            return _TEXTS.get(macro, f"./{self.binary}")
        elif macro.startswith("run_cmd_key_"):
            formulas.append(name := macro.removeprefix("run_cmd_key_"))
            self.params[name] = ""
        elif not self.has_dataset:
            raise CkError(f"its command has the macro {found[0]}, which has no value without a dataset")
        elif numbered := re.fullmatch(r"dataset_filename_(\d+)", macro):
            formulas.append(f"dataset.names[{int(numbered[1])}]")
        else:
            formulas.append("dataset.file" if found["file"] else _DATASET.get(macro, f"dataset.{macro}"))
        return f"\ue000{len(formulas) - 1}\ue001"
