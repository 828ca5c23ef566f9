import pytest

from bundled import ROOT
from programs import statuses, write_program

DESCRIPTION = """
arrays: {emitted: {shape: [1], dtype: int32, output: true}}
reference: reference.py:emitted
trivial_reference: true
variants:
  probe:
    source: probe.cl
    tune: {PREFETCH: [1, 0]}
    launch: [{kernel: probe, args: [emitted], global: [1]}]
"""
PROBE = """
#include "prefetch.h"
#define QUOTED(...) #__VA_ARGS__
#define EXPANDED(code) QUOTED(code)

__kernel void probe(__global int* emitted) {
    PREFETCH_LINE(emitted);
    *emitted = sizeof(EXPANDED(PREFETCH_LINE(emitted))) > 1;
}
"""


@pytest.mark.kernels
@pytest.mark.parametrize("prefetch", [1, 0])
def test_intels_runtime_and_pocl_prefetch_when_asked_to(ck, prefetch):
    header = (ROOT / "kernels" / "prefetch.h").read_text()
    reference = f"def emitted(): return [{prefetch}]"
    path = write_program("probe", DESCRIPTION, probe_cl=PROBE, prefetch_h=header, reference_py=reference)
    result = ck("run", path=path, device="cpu", PREFETCH=prefetch, repetitions=1)
    assert statuses(result) == ["ok"] and result["points"][0]["verified"]
