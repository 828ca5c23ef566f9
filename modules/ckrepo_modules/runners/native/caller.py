"""Writes the C code that calls a function between two readings of the clock, so that no Python is timed.

In C and C++ it includes the source. The compiler then finds a static function or a template, counts the arguments, and
converts the scalars. It includes no header, which a tunable's macro could break.
"""

import json

from ckrepo_modules.program.runner import Job
from ckrepo_modules.runners.kernels.arguments import NULL
from ckrepo_modules.runners.kernels.keys import instantiated
from ckrepo_modules.runners.native.settings import FORTRAN, OWN_TIME, Settings

ENTRY = "ck_lite_call"

_TYPES = {"int8": "signed char", "int16": "short", "int32": "int", "int64": "long long", "bool": "unsigned char"}
_TYPES |= {f"u{name}": f"unsigned {_TYPES[name].removeprefix('signed ')}" for name in _TYPES if "int" in name}
_TYPES |= {"float16": "_Float16", "float32": "float", "float64": "double"}
_TYPES |= {"complex64": "float _Complex", "complex128": "double _Complex"}

# The volatile pointer keeps the function from being inlined, and so from moving past a reading.
_CALLER = """
#line 1 "the call with 'args'"
#ifdef __cplusplus
struct ck_lite_array {{ void *ck_lite_at; template <class ck_lite_T> operator ck_lite_T *() const {{ return (ck_lite_T *)ck_lite_at; }} }};
#define CK_LITE_ARRAY(ck_lite_place) ck_lite_array{{ck_lite_arguments[ck_lite_place]}}
#define CK_LITE_TYPE(...) auto
extern "C"
#else
#pragma GCC diagnostic error "-Wint-conversion"
#define CK_LITE_TYPE __typeof__
#define CK_LITE_ARRAY(ck_lite_place) ck_lite_arguments[ck_lite_place]
#endif
__attribute__((visibility("default")))
void {entry}(void **ck_lite_arguments, void *ck_lite_result, void *ck_lite_symbol,
             int (*ck_lite_clock)(int, void *), int ck_lite_id, void *ck_lite_start, void *ck_lite_end) {{
    CK_LITE_TYPE({function}) volatile ck_lite_function = {function};
    (void)ck_lite_arguments, (void)ck_lite_result, (void)ck_lite_symbol;
    ck_lite_clock(ck_lite_id, ck_lite_end);  /* brings the clock into the cache */
    ck_lite_clock(ck_lite_id, ck_lite_start);
    {keep}ck_lite_function({arguments});
    ck_lite_clock(ck_lite_id, ck_lite_end);
}}
"""  # noqa: E501


def caller_text(job: Job) -> str:
    own: Settings = job.variant.settings
    types, values = [], []
    for place, (kind, _) in enumerate(own.arguments):
        is_pointer = kind in (None, NULL) or place in own.by_reference
        types.append("void *" if is_pointer else _c_type(job.type_named(str(kind))))
        values.append(f"CK_LITE_ARRAY({place})" if is_pointer else f"*({types[-1]} *)ck_lite_arguments[{place}]")
    result = "float" if own.returns == OWN_TIME else _c_type(str(job.dtype(own.returns))) if own.returns else "void"
    if own.language == FORTRAN:
        source, function = "", f"({result} (*)({', '.join(types) or 'void'}))ck_lite_symbol"
    else:
        source = f"#include {json.dumps(own.sources[0], ensure_ascii=False)}"
        function = f"&{instantiated(job, own.call)}"
    keep = f"*({result} *)ck_lite_result = " if own.returns else ""
    return source + _CALLER.format(entry=ENTRY, function=function, keep=keep, arguments=", ".join(values))


def _c_type(dtype: str) -> str:
    return _TYPES.get(dtype, dtype)  # the compiler then names one that C lacks
