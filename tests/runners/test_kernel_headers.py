"""Each header that a build reads is found, under any path, and an edit of it is seen."""

from pathlib import Path

import pytest

from programs import copy_program, edit, statuses

pytestmark = pytest.mark.kernels

BY_NAME = '#include "factor.h"'
BY_MACRO = '#define HEADER "factor.h"\n#include HEADER'
PASTED = "#define TEXT(name) #name\n#define FILE(name) TEXT(name.h)\n#include FILE(factor)"


@pytest.mark.parametrize(
    ("header", "include", "options", "variable"),
    [
        ("my program/my headers/factor.h", BY_NAME, '["-I", "my headers"]', ""),
        ("my program/my headers/factor.h", BY_NAME, """['-I "my headers"']""", ""),
        ("my program/my headers/factor.h", BY_NAME, "[-Imy headers]", ""),
        ("my program/my headers/factor.h", BY_NAME, r"-w -I my\ headers", ""),
        ("my program/factor.h", BY_MACRO, "[]", ""),
        ("my program/factor.h", f"// #include\n#if 0\n#include <absent.h>\n#endif\n{BY_NAME}", "[]", ""),
        ("my program/factor.h", f'#if __has_include("factor.h")\n{BY_NAME}\n#endif', "[]", ""),
        ("my program/factor.h", "", "[-include, factor.h]", ""),
        ("my program/factor.def", BY_MACRO.replace(".h", ".def"), "[]", ""),
        ("other place/factor.h", PASTED, "[-I../other place]", ""),
        ("other place/factor.h", BY_MACRO.replace("factor", "../other place/factor"), "[]", ""),
        ("factor.h", BY_NAME, "[]", ""),
        ("imposed/factor.h", BY_NAME, "[]", "-Iimposed"),
        ("imposed/factor.h", PASTED, "[]", "-I imposed"),
    ],
)
def test_a_header_is_found_and_its_edit_is_seen(ck, monkeypatch, header, include, options, variable):
    directory, header = copy_program("double", "my program"), Path(header)
    header.parent.mkdir(exist_ok=True)
    (directory / "factor.h").rename(header)
    edit(directory / "double.cl", BY_NAME, include)
    edit(directory / "program.yaml", "    source:", f"    options: {options}\n    source:")
    if variable:
        monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", variable)
    keys = {"path": directory, "repetitions": 1, "record": "e"}
    assert statuses(ck("run", **keys)) == ["ok"]
    edit(header, "2", "3")
    assert statuses(ck("run", **keys, expect=4)) == ["wrong_result"]


def test_pyopencls_headers_are_found(ck):
    directory = copy_program("double")
    edit(directory / "double.cl", BY_NAME, "#include <pyopencl-complex.h>\n#define FACTOR cfloat_new(2, 0).real")
    assert statuses(ck("run", path=directory, repetitions=1)) == ["ok"]


def test_an_error_in_a_header_that_a_macro_names_gives_the_users_file(ck):
    directory = copy_program("double")
    edit(directory / "double.cl", BY_NAME, BY_MACRO)
    edit(directory / "factor.h", "#pragma once", "int broken(;")
    message = ck("run", path=directory, repetitions=1, expect=4)["points"][0]["message"]
    assert "factor.h:1:" in message and "/factor.h" not in message
