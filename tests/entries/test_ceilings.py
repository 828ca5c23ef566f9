import re
from pathlib import Path

import pytest

from bundled import ROOT, with_edited_kernel
from programs import edit, statuses

pytestmark = pytest.mark.kernels


def test_one_variant_gives_the_bandwidth_and_the_other_the_rate(ck):
    copy, fma, *_ = ck("run", "program:ceilings", variant="all", megabytes=1, repetitions=1)["points"]
    assert copy["verified"] and fma["verified"]
    assert {"gbps", "gflops"} & copy["metrics"].keys() == {"gbps"}
    assert {"gbps", "gflops"} & fma["metrics"].keys() == {"gflops"}


def test_a_kernel_that_skips_steps_is_wrong(ck):
    copy = with_edited_kernel("ceilings", "fma.cl", "step += 16", "step += 32")
    assert statuses(ck("run", path=copy, variant="fma", expect=4)) == ["wrong_result"]


@pytest.mark.parametrize(("name", "instruction"), [("mma", "HMMA.16816.F32"), ("wgmma", "HGMMA.64x128x16.F32")])
def test_the_kernels_for_matrix_units_assemble(ck, name, instruction):
    pytest.importorskip("cuda.bindings")
    source = (ROOT / "kernels" / "ceilings" / f"{name}.cl").read_bytes()
    Path("k.cu").write_bytes(b'#include "sgemm/dialect.h"\n' + source.replace(b"//sm_90a ", b""))
    Path("program.yaml").write_text("""
arrays: {x: {shape: [8192], dtype: int32}, y: {shape: [8192], output: true}}
variants:
  k:
    source: k.cu
    defines: {WG: 128, CHAINS: 8}
    launch: {kernel: multiply_matrices, args: [int32(16), uint32(0), x, y], grid: 1, block: 128}
""")
    assert instruction in str(ck("compile", path=".", arch="sm_90a", show="sass"))


@pytest.mark.parametrize(("stride", "status"), [(8, "ok"), (16, "wrong_result")])
def test_the_steps_on_matrix_units_are_counted(ck, stride, status):
    """With additions in place of the instruction, so that any device can run it."""
    copy = with_edited_kernel("ceilings", "mma.cl", "step += 8", f"step += {stride}")
    kernel = copy / "ceilings" / "mma.cl"
    added = "for (int i = 0; i < 4; i++) sums[e + i] += 16 * pown(vload_half(i % 2, (half*)&quarters), 2);"
    kernel.write_text(re.sub(r"asm volatile.*?\(quarters\)\);", added, kernel.read_text(), flags=re.DOTALL))
    edit(copy / "program.yaml", "[device.compute_capability >= 8.0]", "[]")
    edit(copy / "program.yaml", "steps: 8192", "steps: 16")
    edit(copy / "program.yaml", "2 * 16 * few * steps", "few")  # the compiler folds these additions
    assert statuses(ck("run", path=copy, variant="mma", repetitions=1, expect=0 if status == "ok" else 4)) == [status]
