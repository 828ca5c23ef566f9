"""The bundled kernels on Mesa's rusticl. `.ci/rusticl` provides the driver.

The sizes avoid two faults of Debian 12's build: it ends a work-item's loops after 65,535 turns in all, and it reports
twice the local memory that a kernel uses.
"""

import pytest

from bundled import bundled

pytestmark = pytest.mark.rusticl


def right_variants(result):
    assert result["device"]["platform"] == "rusticl"
    assert all(point["status"] == "ok" and point["verified"] for point in result["points"])
    return {point["variant"] for point in result["points"]}


INPUTS = "normal,positive,spread,special"
MATRIX_UNITS = {"wgmma", "mma", "onepass_wgmma", "onepass_mma"}
CUDA = {f"{name}_cuda" for name in (*MATRIX_UNITS, "dots", "tiled")}


@pytest.mark.parametrize(
    ("name", "keys", "others"),
    [
        ("sgemm", {"m": 35, "n": 67, "k": "37,68", "inputs": INPUTS, "THREADS": 64}, MATRIX_UNITS),
        ("transpose", {"rows": "1,149", "cols": "3,531"}, set()),
        ("spmv", {"dataset_tags": "generated", "rows": 1000, "LOCAL_KB": 16}, set()),
    ],
)
def test_every_portable_variant_is_right(ck, name, keys, others):
    result = ck("run", f"program:{name}", variant="all", repetitions=1, **keys)
    assert right_variants(result) == bundled(name).variants.keys() - others - CUDA


def test_stores_that_bypass_the_cache_are_right(ck):
    result = ck("run", "program:ceilings", variant="copy", megabytes=1, STREAM=1, repetitions=1)
    assert right_variants(result) == {"copy"}
