import pytest

from ckrepo_modules.common.metrics import Metric, direction_of, find_metric

LESS = "time_ms cpu_ms wall_ms time_us peak_mb binary_kb energy_j rel_error max_abs_diff latency execution_time"
MORE = "gflops gbps Gflops/s MB/s throughput items_per_second fps bandwidth"
UNKNOWN = "score gflops_per_watt rows_per_ms accuracy"


@pytest.mark.parametrize(("names", "direction"), [(LESS, "minimize"), (MORE, "maximize"), (UNKNOWN, None)])
def test_times_sizes_energies_errors_and_plain_rates_are_known(names, direction):
    assert {name: direction_of(name) for name in names.split()} == dict.fromkeys(names.split(), direction)
    assert find_metric("energy_j").unit == "J"


@pytest.mark.parametrize(
    ("expression", "direction"),
    [
        ("time_ms * peak_mb", "minimize"),
        ("gflops / energy_j", "maximize"),
        ("2 * n ** 3 / time_ms", "maximize"),
        ("-gflops", "minimize"),
        ("-2 * time_ms", "maximize"),
        ("time_ms ** -1", "maximize"),
        ("`Gflops/s` / sqrt(n)", "maximize"),
        ("points - time_ms", "maximize"),
        ("gflops * time_ms", None),
        ("abs(time_ms - 3)", None),
        ("score / time_ms", None),
        ("n", None),
    ],
)
def test_an_expression_has_a_direction_if_all_its_metrics_pull_one_way(expression, direction):
    assert direction_of(expression, {"points": Metric("points", "", "maximize")}, ["n"]) == direction
