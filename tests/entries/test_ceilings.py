import pytest

from bundled import with_edited_kernel
from programs import statuses

pytestmark = pytest.mark.kernels


def test_one_variant_gives_the_bandwidth_and_the_other_the_rate(ck):
    copy, fma = ck("run", "program:ceilings", variant="all", megabytes=1, repetitions=1)["points"]
    assert copy["verified"] and fma["verified"]
    assert {"gbps", "gflops"} & copy["metrics"].keys() == {"gbps"}
    assert {"gbps", "gflops"} & fma["metrics"].keys() == {"gflops"}


def test_a_kernel_that_skips_steps_is_wrong(ck):
    copy = with_edited_kernel("ceilings", "fma.cl", "step += 16", "step += 32")
    assert statuses(ck("run", path=copy, variant="fma", expect=4)) == ["wrong_result"]
