"""C, C++ and Fortran functions."""

import shutil
from pathlib import Path

import pytest

from ckrepo_modules.verdict.judge import BROKEN_CODE
from programs import edit, statuses, write_program

pytestmark = pytest.mark.skipif(not all(map(shutil.which, ("cc", "c++", "gfortran"))), reason="needs the compilers")
VECTORS = {"x": {"shape": ["n"]}, "y": {"shape": ["n"], "output": True}}
HEAD = "void twice(int n, float *x, float *y) {"
LOOP = "for (int i = 0; i < n; i++) y[i] = 2 * x[i];"
FORTRAN = """subroutine {name}(n, x, y) {bind}
  integer{value} :: n
  real :: x(n), y(n)
  y = FACTOR * x
  n = 0
end subroutine
"""


def native(variants, files, *, arrays=VECTORS, reference="2 * x"):
    usual = {"call": "twice", "args": ["int32(n)", "x", "y"]}
    description = {"params": {"n": 1000}, "arrays": arrays, "reference": "r.py:reference"}
    description["variants"] = {name: usual | keys for name, keys in variants.items()}
    return write_program("p", description, r_py=f"def reference(x): return {reference}", **files)


def run_all(ck, path, **keys):
    return {
        point["variant"]: point for point in ck("run", path=path, variant="all", expect=BROKEN_CODE, **keys)["points"]
    }


def test_functions_of_each_language_are_found_and_verified(ck):
    fortran = {"defines": {"FACTOR": 2}}
    variants = {
        # libc has a `step` too, and the scalar is converted to the parameter's type.
        "c": {"source": ["a.c", "b.c"], "call": "run", "args": ["int32(n)", "x", "y", "float32(1)", None]},
        "template": {"source": "t.cpp", "call": "own::twice<float, {V}>", "tune": {"V": [2]}},
        "plain": {"source": "plain.f90"} | fortran,
        "module": {"source": "module.f90"} | fortran,
        "bound": {"source": "bound.f90", "args": ["value(int32(n))", "x", "y"]} | fortran,
        "labelled": {"source": "labelled.f90"} | fortran,
    }
    files = {
        "a_c": "float step(float); static void run(long n, float *x, float *y, double one, int *none) {"
        "if (!none && (long)x % 64 == 0) for (long i = 0; i < n; i++) y[i] = one * step(x[i]); }",
        "b_c": "float step(float x) { return 2 * x; }",
        "t_cpp": "namespace own { template <class T, int V> void twice(int n, const T *x, T *y) {"
        "for (int i = 0; i < n; i++) y[i] = V * x[i]; } }",
        "plain_f90": FORTRAN.format(name="Twice", bind="", value=""),
        "module_f90": "module Own; contains\n" + FORTRAN.format(name="twice", bind="", value="") + "end module\n",
        "bound_f90": FORTRAN.format(name="twice", bind="bind(c)", value=", value"),
        "labelled_f90": FORTRAN.format(name="twice", bind='&\n  BIND(C, name="forC")', value=""),
    }
    points = ck("run", path=native(variants, files), variant="all", repetitions=3)["points"]
    assert [(point["status"], point["verified"]) for point in points] == [("ok", True)] * 6


WRONG = {
    "past the end": (HEAD + LOOP + "y[n] = 0; }", "wrong_result", "writes past the end of y"),
    "unwritten": (HEAD + "n--;" + LOOP + "}", "wrong_result", "y"),
    "changed input": (HEAD + LOOP + "x[3] = 0; }", "wrong_result", "x"),
    "only once": (HEAD + "static int calls; if (calls++) return;" + LOOP + "}", "wrong_result", "wrong on a later one"),
    "crash": (HEAD + "*(volatile int *)0 = 1; }", "crashed", "Segmentation fault"),
    "arguments": ("void twice(int n, float *x) {}", "build_failed", "too many arguments"),
    "order": ("void twice(float *x, float *y, int n) {}", "build_failed", "makes pointer from integer"),
    "unlinked": ("void other(void);" + HEAD + "other(); }", "build_failed", "undefined symbol: other"),
    "right": (HEAD + LOOP + "}", "ok", ""),
}


def test_a_wrong_function_costs_one_point(ck):
    variants = {name: {"source": f"{place}.c"} for place, name in enumerate(WRONG)}
    path = native(variants, {f"{place}_c": source for place, (source, *_) in enumerate(WRONG.values())})
    for name, point in run_all(ck, path, repetitions=3).items():
        assert point["status"] == WRONG[name][1] and WRONG[name][2] in point.get("message", ""), (name, point)


def test_an_edited_header_is_built_again_even_outside_the_program(ck, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "real.h").write_text("#define FACTOR 2\n")
    source = '#define NAME "real.h"\n#include NAME\n' + HEAD + LOOP.replace("2", "FACTOR") + "}"
    path = native({"v": {"source": "k.c", "options": [f"-I{outside}"]}}, {"k_c": source})
    assert statuses(ck("run", path=path, repetitions=1)) == ["ok"]
    edit(outside / "real.h", "2", "3")
    assert run_all(ck, path, repetitions=1)["v"]["status"] == "wrong_result"


def test_a_variant_leaves_the_rounding_and_the_threads_as_it_found_them(ck):
    meddler = (
        "#include <omp.h>\n#include <fenv.h>\n" + HEAD + LOOP + "omp_set_num_threads(77); fesetround(FE_UPWARD); }"
    )
    plain = "#include <omp.h>\n#include <fenv.h>\n" + HEAD + "volatile float tiny = 1e-38f;"
    plain += "if (tiny / 8 > 0 && omp_get_max_threads() != 77 && fegetround() == FE_TONEAREST)" + LOOP + "}"
    variants = {
        "a": {"source": "a.c", "options": "-fopenmp -ffast-math"},
        "b": {"source": "b.c", "options": "-fopenmp"},
    }
    path = native(variants, {"a_c": meddler, "b_c": plain})
    assert statuses(ck("run", path=path, variant="all", repetitions=2)) == ["ok", "ok"]


def test_a_dict_program_takes_sources_from_text_and_from_the_working_directory(ck):
    Path("half.c").write_text("float half(void) { return 0.5; }")
    sources = {"k.c": "float half(void);" + HEAD + LOOP.replace("2 * x[i]", "x[i] / half()") + "}"}
    variant = {"source": ["k.c", "half.c"], "call": "twice", "args": ["int32(n)", "x", "y"]}
    program = {"params": {"n": 9}, "arrays": VECTORS, "sources": sources, "variants": {"v": variant}}
    assert ck("run", program=program | {"reference": lambda x: 2 * x}, repetitions=1)["points"][0]["verified"]


def test_a_function_may_return_its_own_time(ck):
    source = HEAD.replace("void", "double") + LOOP + "return TIME; }"
    path = native({"v": {"source": "k.c", "returns": "time_ms", "tune": {"TIME": [0.25, 0]}}}, {"k_c": source})
    timed, zero = ck("run", path=path, TIME="0.25,0", repetitions=2, expect=BROKEN_CODE)["points"]
    assert timed["metrics"]["time_ms"] == 0.25
    assert zero["message"] == "it returns 0 as its time"


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"source": "k.txt"}, "the language of k.txt is not known"),
        ({"returns": "x"}, "neither an output array nor time_ms"),
        ({"args": ["local(4)"]}, "takes arrays, scalars and null"),
    ],
)
def test_a_mistake_is_named(ck, keys, advice):
    path = native({"v": {"source": "k.c"} | keys}, {"k_c": "", "k_txt": ""})
    assert advice in ck("run", path=path, expect=1)["error"]
