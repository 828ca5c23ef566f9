import json
import math
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ckrepo_modules.verdict.judge import compare_pairs
from ckrepo_modules.verdict.output import interval_text
from recorded import h100_or_cpu, kernel_and_numpy, on_device, point, record, scored


def verdicts(result):
    return {row["case"]: row["verdict"] if row["outcome"] == "compared" else row["outcome"] for row in result["rows"]}


def judge(new, old, **options):
    return compare_pairs([("case", new, old)], **options)["rows"][0]


def test_each_case_gets_a_ratio_an_interval_and_a_verdict(ck):
    record("old", [point(n=n) for n in (1, 2, 3)] + [point(n=4, noise=0.3)])
    record("new", [point(time=1.2, n=1), point(time=0.5, n=2), point(seed=1, n=3), point(n=4, noise=0.3, seed=1)])
    result = ck("compare", "experiment:new", baseline="old", expect=3)
    assert list(verdicts(result).values()) == ["slower", "faster", "same", "inconclusive"]
    assert result["error"] == "1 case slower"
    slower = result["rows"][0]
    assert 1.18 < slower["interval"][0] < slower["ratio"] < slower["interval"][1] < 1.22
    assert result["geometric_mean"] == pytest.approx(math.prod(row["ratio"] for row in result["rows"]) ** 0.25)
    assert verdicts(ck("compare", "experiment:new", baseline="old", threshold="30%"))["a n=1"] == "same"


def test_samples_of_zero_leave_an_interval_open():
    usual, with_zeros = point(count=8), point(count=8)
    with_zeros["samples"]["time_ms"][:3] = [0, 0, 0]
    assert interval_text(judge(usual, with_zeros, interleaved=True)).endswith("..inf")
    assert interval_text(judge(with_zeros, usual, interleaved=True)).startswith("0..")


def test_a_speed_up_passes_and_doubt_fails_only_when_strict(ck):
    record("old", [point(n=1), point(n=2, count=1)])
    record("new", [point(time=0.5, n=1), point(time=2, n=2, count=1)])
    doubtful = ck("compare", "experiment:new", baseline="experiment:old")["rows"][1]
    assert (doubtful["verdict"], round(doubtful["ratio"])) == ("inconclusive", 2)
    assert "single value" in doubtful["reason"]
    assert ck("compare", "experiment:new", baseline="old", strict=True, expect=3)["error"] == "1 case inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "outcome", "code"),
    [
        ("ok", "crashed", "failed", 4),
        ("ok", "wrong_result", "failed", 4),
        ("ok", "skipped", "missing", 4),
        ("ok", None, "missing", 4),
        (None, "wrong_result", "failed", 4),
        (None, "ok", "unmatched", 0),
        ("build_failed", "ok", "unmatched", 0),
        ("build_failed", "build_failed", "unmatched", 0),
        ("skipped", None, "unmatched", 0),
    ],
)
def test_the_gate_fails_on_a_case_that_is_wrong_or_gone(ck, old, new, outcome, code):
    for name, status in (("old", old), ("new", new)):
        record(name, [point(n=1)] + ([point(n=2, time=0.1, status=status)] if status else []))
    result = ck("compare", "experiment:new", baseline="old", expect=code)
    assert verdicts(result) == {"a n=1": "same", "a n=2": outcome}
    assert result["rows"][1]["ratio"] is None


def test_rates_are_turned_round(ck):
    old, new = point(), point(time=2)
    for one in (old, new):
        one["samples"]["gflops"] = [8 / time for time in one["samples"]["time_ms"]]
    record("old", [old])
    record("new", [new])
    (row,) = ck("compare", "experiment:new", baseline="old", metric="gflops", expect=3)["rows"]
    assert row["ratio"] == pytest.approx(2, rel=0.02)
    assert row["new"] < row["old"]


def test_a_time_of_zero_is_inconclusive():
    for new, old in ((point(time=0), point()), (point(), point(time=0)), (point(time=0), point(time=0))):
        row = judge(new, old)
        assert (row["verdict"], row["reason"]) == ("inconclusive", "time_ms is 0, and a ratio needs values above 0")


def test_many_cases_need_more_evidence_than_one():
    pair = ("case", point(time=1.5, count=5), point(count=5))
    assert compare_pairs([pair])["counts"] == {"slower": 1}
    assert compare_pairs([pair] * 26)["counts"] == {"inconclusive": 26}


def test_many_samples_from_three_processes_count_as_three():
    row = judge(point(time=1.5, count=300, processes=3), point(count=300, processes=3))
    assert (row["verdict"], row["reason"]) == ("inconclusive", "too few processes (3 and 3)")


def test_pairing_finds_a_change_under_noise_that_both_sides_share():
    generator = random.Random(1)
    machine = [generator.uniform(1, 2) for _ in range(60)]
    new, old = (point(time=time, count=60, processes=6) for time in (1.1, 1))
    for one in (new, old):
        one["samples"]["time_ms"] = [time * load for time, load in zip(one["samples"]["time_ms"], machine, strict=True)]
    assert judge(new, old, interleaved=False)["verdict"] == "inconclusive"
    paired = judge(new, old, interleaved=True)
    assert (paired["verdict"], round(paired["ratio"], 2)) == ("slower", 1.1)


@given(st.floats(0.3, 3), st.floats(0.001, 0.3), st.integers(1, 70), st.sampled_from([0, 7]), st.booleans())
def test_swapping_the_sides_mirrors_the_verdict(time, noise, count, processes, interleaved):
    a, b = (point(time=t, noise=noise, count=count, processes=processes, seed=i) for i, t in enumerate((time, 1)))
    there, back = judge(a, b, interleaved=interleaved), judge(b, a, interleaved=interleaved)
    assert there["ratio"] * back["ratio"] == pytest.approx(1)
    assert back["verdict"] == {"faster": "slower", "slower": "faster"}.get(there["verdict"], there["verdict"])


@pytest.mark.parametrize("keys", [{"baseline_variant": "base"}, {"baseline": "base"}, {}])
def test_variants_are_compared_with_the_best_of_the_baseline_variant(ck, keys):
    source = {"baseline": "base", "tunables": ["V"], "swept": ["V"]}
    base = [point("base", time, n=n, V=v, source=source) for n in (1, 2) for v, time in ((1, 1), (2, 9))]
    record("e", [*base, point("fast", 0.5, n=1), point("fast", 0.25, n=2)])
    result = ck("compare", "experiment:e", **keys)
    assert {row["case"]: round(row["ratio"], 2) for row in result["rows"]} == {"fast n=1": 0.5, "fast n=2": 0.25}
    assert "its best is used" in str(result["notes"])


def test_variants_that_were_swept_alike_are_paired_like_with_like(ck):
    source = {"tunables": ["V"], "swept": ["V"]}
    record("e", [point(name, v * time, V=v, source=source) for name, time in (("a", 2), ("b", 1)) for v in (1, 2)])
    result = ck("compare", "experiment:e", baseline_variant="a")
    assert [round(row["ratio"], 2) for row in result["rows"]] == [0.5, 0.5]
    assert "its best is used" not in str(result["notes"])


def test_two_devices_in_one_experiment(ck):
    record("e", [point(time=4, source=on_device("Xeon", "cpu")), point(source=on_device("H100"))])
    result = ck("compare", "experiment:e", baseline_device="cpu")
    assert verdicts(result) == {"a": "faster"}
    assert "the device differs: Xeon in the baseline, H100 now" in result["notes"]


def test_a_baseline_of_several_devices_judges_each_by_its_own_points(ck):
    record("old", [point(time=4, source=on_device("Xeon", "cpu")), point(source=on_device("H100"))])
    record("new", [point(time=4, source=on_device("Xeon", "cpu"))])
    record("third", [point(source=on_device("MI250"))])
    assert verdicts(ck("compare", "experiment:new", baseline="old")) == {"a": "same"}
    assert "--baseline-device" in ck("compare", "experiment:third", baseline="old", expect=1)["error"]


def test_it_says_when_driver_source_or_an_unswept_tunable_differ(ck):
    for name, version in (("old", "1"), ("new", "2")):
        source = on_device("H100", driver=version) | {"source_hash": version, "tunables": ["V"]}
        record(name, [point(V=version, source=source)])
    notes = ck("compare", "experiment:new", baseline="old")["notes"]
    for what in ("driver", "source", "tunable V"):
        assert f"the {what} differs: 1 in the baseline, 2 now" in notes


def test_a_fact_that_one_side_lacks_only_may_differ(ck):
    record("old", [point(source=on_device("H100"))])
    record("new", [point(source=on_device("H100") | {"source_hash": "2"})])
    notes = ck("compare", "experiment:new", baseline="old")["notes"]
    assert "the source may differ: unknown in the baseline, 2 now" in notes


def test_the_newest_run_of_a_case_counts(cli):
    record("old", [point()])
    record("new", [point(time=3)])
    record("new", [point(seed=1)])
    assert "left out 1 older point" in cli("compare", "experiment:new", "--baseline=old").stderr


def test_markdown_json_and_the_ratio_plot(cli):
    record("old", [point("x|<b>$y$"), point("gone")])
    record("new", [point("x|<b>$y$", 2)])
    command = ["compare", "experiment:new", "--baseline=old"]
    markdown = cli(*command, "--format=markdown", "--file=ratios.svg", expect=4).stdout
    assert markdown.startswith("**1 missing, 1 slower")
    assert r"| x\|\<b\>\$y\$ |" in markdown
    assert "x|&lt;b&gt;$y$</text>" in Path("ratios.svg").read_text()
    result = json.loads(cli(*command, "--out=json", "--file=table.md", expect=4).stdout)
    assert result["counts"] == {"slower": 1, "missing": 1}
    assert Path("table.md").read_text() == markdown


@pytest.mark.parametrize(
    ("keys", "code", "advice"),
    [
        ({}, 1, "--baseline=EXPERIMENT"),
        ({"baseline": "othr"}, 16, "did you mean 'other'"),
        ({"baseline": "other"}, 1, "no case in common"),
        ({"baseline": "program:x"}, 1, "run --against"),
        ({"baseline": "e", "metric": "gflop"}, 1, "did you mean 'gflops'"),
        ({"baseline": "e", "objective": "variant", "maximize": True}, 1, "holds text"),
        ({"baseline": "e", "where": "n > 9"}, 1, "no points"),
        ({"baseline": "e", "file": "x.doc"}, 1, ".md"),
        ({"baseline_variant": "a"}, 1, "belongs to the baseline"),
    ],
)
def test_mistakes_get_advice(ck, keys, code, advice):
    record("e", [point(n=1)])
    record("other", [point(n=2)])
    assert advice in ck("compare", "experiment:e", expect=code, **keys)["error"]


@pytest.mark.parametrize(
    ("new", "code", "counts"),
    [("baseline-again", 0, {"same": 12}), ("slower", 3, {"slower": 4, "same": 8}), ("faster", 0, {"faster": 12})],
)
def test_the_rocsparse_samples(ck, samples, new, code, counts):
    for name in ("baseline", new):
        ck("import", f"experiment:{name}", file=samples / "rocsparse" / f"{name}.synthetic.json")
    assert ck("compare", f"experiment:{new}", baseline="baseline", expect=code)["counts"] == counts


@pytest.mark.parametrize(
    ("tool", "suffix"),
    [("hyperfine", "json"), ("google-benchmark", "json"), ("pytest-benchmark", "json"), ("systemds", "log")],
)
def test_samples_of_unchanged_code_are_neither_faster_nor_slower(ck, samples, tool, suffix):
    for number in (1, 2):
        ck("import", f"experiment:aa{number}", file=samples / tool / f"aa-{number}.{suffix}")
    assert {row["verdict"] for row in ck("compare", "experiment:aa2", baseline="aa1")["rows"]} <= {
        "same",
        "inconclusive",
    }


def measured(time, run, *, spread=0.0, crowding=0.0):
    """Six processes whose medians lie evenly within `spread` of each other."""
    made = point(time=time, count=30, processes=6, source={"origin": "measured", "run_id": run})
    times = zip(made["samples"]["time_ms"], made["processes"], strict=True)
    made["samples"]["time_ms"] = [sample * (1 + spread) ** (process / 5 - 0.5) for sample, process in times]
    return made | {"crowding": crowding}


@pytest.mark.parametrize(
    ("new", "verdict"),
    [
        (measured(1.25, "b"), "slower"),
        (measured(1.25, "b", spread=0.2), "inconclusive"),
        (measured(1.8, "b", crowding=1), "inconclusive"),
        (measured(0.7, "b", crowding=1), "faster"),
        (measured(3, "b", spread=1), "slower"),
        (measured(1.01, "b"), "same"),
    ],
)
def test_separate_runs_must_differ_by_more_than_the_machine_explains(ck, new, verdict):
    record("old", [measured(1, "a")])
    record("new", [new])
    (row,) = ck("compare", "experiment:new", baseline="old", expect=3 * (verdict == "slower"))["rows"]
    assert row["p"] < 0.05 or verdict == "same"
    assert (row["verdict"], "drift" in row["reason"]) == (verdict, verdict == "inconclusive")


def test_a_run_that_once_reached_the_old_time_was_only_disturbed():
    disturbed = measured(2, "b")
    disturbed["samples"]["time_ms"][7] = 1.0
    assert (
        judge(disturbed, measured(1, "a"))["verdict"] == judge(measured(1, "a"), disturbed)["verdict"] == "inconclusive"
    )


def test_variants_of_one_run_are_paired_even_with_unequal_counts(ck):
    source = {"origin": "measured", "run_id": "one"}
    record(
        "e", [point("a", count=18, processes=6, source=source), point("b", 0.2, count=90, processes=6, source=source)]
    )
    (row,) = ck("compare", "experiment:e", baseline_variant="a")["rows"]
    assert (row["method"], row["verdict"], round(row["ratio"], 2)) == ("paired processes", "faster", 0.2)


@pytest.mark.parametrize(("count", "cases"), [(4, 1), (5, 4), (6, 8), (10, 30)])
def test_a_few_interleaved_rounds_settle_a_gross_change(count, cases):
    pair = ("case", point(time=2, count=count), point(count=count))
    assert compare_pairs([pair] * cases, interleaved=True)["counts"] == {"slower": cases}


def test_a_case_is_not_named_by_a_dozen_settings_that_all_share(ck):
    for name in ("old", "new"):
        record(name, [point(n=n, **dict.fromkeys("ABCDEFGHIJKL", 1)) for n in (1, 2)])
    assert list(verdicts(ck("compare", "experiment:new", baseline="old"))) == ["a n=1", "a n=2"]


@pytest.mark.parametrize(
    ("metric", "is_rate"),
    [(name, True) for name in ("bandwidth", "Throughput", "read_MB/s", "Speed (MB/s)", "tflops", "tokens_per_sec")]
    + [(name, False) for name in ("joules", "bandwidth_error", "peak_mb")],
)
def test_a_users_own_rate_is_better_when_greater(ck, metric, is_rate):
    for variant, value in (("low", 10), ("high", 20)):
        samples = [{metric: value + step / 100} for step in range(8)]
        ck("add", "experiment:e", dict={"choices": {"variant": variant}, "characteristics_list": samples})
    assert ck("best", "experiment:e", objective=metric)["rows"][0]["variant"] == ("high" if is_rate else "low")
    ck("compare", "experiment:e", baseline_variant="high", metric=metric, expect=3 if is_rate else 0)


def test_a_metric_of_unknown_direction_is_not_compared_until_it_has_one(ck):
    for name, value in (("old", 50), ("new", 25)):
        Path("f.csv").write_text("variant,gflops_per_watt\n" + "".join(f"a,{value + i / 10}\n" for i in range(6)))
        ck("import", f"experiment:{name}", file="f.csv", metrics="gflops_per_watt")
    for keys in ({}, {"metric": "gflops_per_watt"}, {"objective": "gflops_per_watt"}):
        assert (
            "add --maximize or --minimize" in ck("compare", "experiment:new", baseline="old", expect=1, **keys)["error"]
        )
        (row,) = ck("compare", "experiment:new", baseline="old", maximize=True, expect=3, **keys)["rows"]
        assert (row["verdict"], row["ratio"]) == ("slower", pytest.approx(2, rel=0.01))
    assert ck("compare", "experiment:new", baseline="old", minimize=True)["counts"] == {"faster": 1}


def test_a_declared_direction_needs_no_flag(ck, cli):
    for name, value in (("old", 50), ("new", 25)):
        record(name, [scored(value, source={"metrics": {"score": {"unit": "", "direction": "maximize"}}})])
    shown = cli("compare", "experiment:new", "--baseline=old", "--objective=score", expect=3).stdout
    assert "geometric mean of old score / new score 2" in shown


def test_an_expression_is_judged_by_its_value_in_each_sample(ck):
    record("old", [point(n=2)])
    record("new", [point(time=2, n=2)])
    (row,) = ck("compare", "experiment:new", baseline="old", objective="n / time_ms ** 2", expect=3)["rows"]
    assert (row["old"], row["new"], row["ratio"]) == pytest.approx((2, 0.5, 4), rel=0.02)


@pytest.mark.parametrize("value", [None, math.nan])
def test_a_case_that_lost_its_metric_is_missing(ck, value):
    record("old", [scored(5)])
    record("new", [point() if value is None else scored(value)])
    (row,) = ck("compare", "experiment:new", baseline="old", objective="score", maximize=True, expect=4)["rows"]
    assert row["reason"] == "only the baseline has a value of score"


def ran_on(device, variant, time=1.0, program="p", **keys):
    source = h100_or_cpu(device) | {
        "source_hash": variant,
        "tunables": ["T"],
        "swept": ["T"] * ("T" in keys),
    }
    return point(variant, time, source=source, **keys) | {"program": program}


def test_two_devices_that_each_ran_one_variant_are_compared_and_it_says_so(ck):
    record("cpu", [ran_on("Xeon", "packed", 8 * t, n=1, T=t) for t in (2, 1, 3)] + [ran_on("Xeon", "both", 2, n=2)])
    record("gpu", [ran_on("H100", "mma", n=1), ran_on("H100", "both", n=2)])
    result = ck("compare", "experiment:gpu", baseline="cpu")
    assert verdicts(result) == {"mma n=1 vs packed": "faster", "both n=2": "faster"}
    assert result["rows"][0]["ratio"] == pytest.approx(1 / 8, rel=0.02)
    notes = "\n".join(result["notes"])
    assert "the device differs" in notes and "source" not in notes


def test_variants_that_a_device_skipped_do_not_count_as_its_own(ck):
    record("cpu", [ran_on("Xeon", "packed", 8), ran_on("Xeon", "mma", status="skipped")])
    record("gpu", [ran_on("H100", "packed", status="skipped"), ran_on("H100", "mma")])
    assert verdicts(ck("compare", "experiment:gpu", baseline="cpu")) == {"mma vs packed": "faster"}


@pytest.mark.parametrize(
    ("others", "device", "program"),
    [([], "Xeon", "p"), ([], None, "p"), ([], "EPYC", "p"), (["naive"], "H100", "p"), ([], "H100", "another")],
    ids=["one device", "an unknown device", "another CPU", "several variants", "another program"],
)
def test_no_other_variant_stands_in_for_a_missing_one(ck, others, device, program):
    record("old", [ran_on("Xeon", "both", n=2), *(ran_on("Xeon", name, n=1) for name in ["packed", *others])])
    record("new", [ran_on(device, "both", n=2, program=program), ran_on(device, "mma", n=1, program=program)])
    assert verdicts(ck("compare", "experiment:new", baseline="old", expect=4))["packed n=1"] == "missing"


def test_work_of_the_host_does_not_count_as_the_gpus_against_another_device(ck):
    record("e", kernel_and_numpy("H100", 1, 9) + kernel_and_numpy("EPYC", 4, 5))
    keys = {"device": "gpu", "baseline_device": "cpu"}
    result = ck("compare", "experiment:e", **keys)
    assert (result["counts"], result["geometric_mean"]) == ({"faster": 3}, pytest.approx(0.25, rel=0.02))
    assert "numpy ran on Xeon (host), so it is left out" in result["notes"]
    alone = ck("compare", "experiment:e", variant="numpy", expect=3, **keys)
    assert "the device differs: EPYC in the baseline, Xeon now" in alone["notes"]


def test_a_baseline_on_the_host_pairs_with_the_gpu_of_its_run(ck):
    record("e", kernel_and_numpy("H100", 1, 9) + kernel_and_numpy("EPYC", 4, 8))
    for keys, ratios in (({"device": "gpu"}, [0.11] * 3), ({}, [0.11] * 3 + [0.5] * 3)):
        result = ck("compare", "experiment:e", baseline_variant="numpy", **keys)
        assert [row["ratio"] for row in result["rows"]] == pytest.approx(ratios, rel=0.03)
        assert "numpy ran on Xeon (host)" in result["notes"]


def test_devices_of_one_experiment_are_compared_by_their_winners(ck):
    record("e", [ran_on("Xeon", name, time) for name, time in (("packed", 4), ("blocked", 6), ("naive", 20))])
    record("e", [ran_on("H100", name, time) for name, time in (("mma", 1), ("tiled", 3), ("naive", 10))])
    keys = {"device": "gpu", "baseline_device": "cpu"}
    rows = ck("compare", "experiment:e", **keys)["rows"]
    assert {row["case"]: round(row["ratio"], 2) for row in rows} == {"mma vs packed": 0.25, "naive": 0.5}
    record("e", [ran_on("H100", "tiled", status="wrong_result")])
    assert verdicts(ck("compare", "experiment:e", expect=4, **keys))["tiled"] == "failed"


def test_a_device_that_is_gone_from_its_machine_fails_the_gate(ck):
    cpu, gpu = (point(source=h100_or_cpu(name) | {"host": {"machine": "m"}}) for name in ("Xeon", "H100"))
    record("old", [cpu, gpu])
    record("new", [cpu])
    assert verdicts(ck("compare", "experiment:new", baseline="old", expect=4)) == {"a": "same", "a H100": "missing"}
    assert ck("compare", "experiment:new", baseline="old", device="cpu")["counts"] == {"same": 1}


def test_the_headings_name_the_baseline_and_the_way_of_the_ratio(cli):
    record("e", [point("a"), point("numpy", 2)])
    shown = cli("compare", "experiment:e", "--baseline-variant=numpy").stdout
    assert " ".join(shown.split()).startswith("case numpy time_ms variant time_ms ratio variant/numpy ")
    assert "geometric mean of variant time / numpy time 0.5" in shown
    assert "ratio old/new" in cli("compare", "experiment:e", "--baseline=e", "--metric=gflops").stdout


def test_a_second_experiment_on_the_command_line_is_refused(cli):
    assert "takes one name" in cli("compare", "experiment:a", "experiment:b", expect=1).stderr


def tuned(variant, time, *, action="autotune", final=False, **keys):
    source = {"action": action, "tunables": ["LX"], "swept": ["LX"], "quick": action == "autotune" and not final}
    return point(variant, time, source=source, count=1 if action == "autotune" and not final else 12, **keys)


def test_tuned_variants_do_not_pair_by_a_tunable_whose_name_they_share(ck):
    record("e", [tuned("base", t, LX=lx) for lx, t in ((1, 9), (8, 4), (32, 2))])
    record("e", [tuned("fast", 1, LX=16), tuned("fast", 1.5, LX=8)])
    rows = ck("compare", "experiment:e", baseline_variant="base")["rows"]
    assert [round(row["ratio"], 1) for row in rows] in ([0.5, 0.7], [0.5, 0.8])


def test_a_lucky_trial_of_the_baseline_does_not_shield_a_slower_variant(ck):
    record("e", [tuned("base", 1, LX=1), tuned("base", 2, LX=8, final=True), tuned("new", 3, LX=8, final=True)])
    assert verdicts(ck("compare", "experiment:e", baseline_variant="base", expect=3)) == {"new LX=8": "slower"}


def test_a_quick_trial_is_named_as_one(ck):
    record("e", [tuned("base", 2, LX=1), tuned("new", 1, LX=2), tuned("new", 1, LX=8, final=True)])
    assert list(verdicts(ck("compare", "experiment:e", baseline_variant="base"))) == [
        "new LX=2 (quick trial) (against a quick trial)",
        "new LX=8 (against a quick trial)",
    ]


def test_variants_of_a_sweep_pair_like_with_like_and_a_gap_is_missing(ck):
    record("e", [tuned("base", lx, action="run", LX=lx) for lx in (1, 2, 4)])
    record("e", [tuned("new", lx / 2, action="run", LX=lx) for lx in (2, 4)])
    result = ck("compare", "experiment:e", baseline_variant="base", expect=4)
    assert verdicts(result) == {"new LX=2": "faster", "new LX=4": "faster", "base LX=1": "missing"}


def test_an_ignored_column_keeps_no_cases_apart(ck):
    record("old", [point(n=1), point(n=2), point(n=3)])
    record("new", [point(time=2, n=1, a=0.1), point(n=2, a=0.1)])
    assert "add --ignore=a " in ck("compare", "experiment:new", baseline="old", expect=1)["error"]
    result = ck("compare", "experiment:new", baseline="old", ignore="a", expect=4)
    assert list(verdicts(result).values()) == ["slower", "same", "missing"]
    assert "not 'b'" in ck("compare", "experiment:new", baseline="old", ignore="b", expect=1)["error"]


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        ([point(n=1, a=1), point(n=1, a=2)], "only the new points have a; add --ignore=a "),
        ([point(N=2)], "only the new points have N; only the baseline has n"),
        ([point(n=2)], "n is 1 in the baseline but 2 now"),
        ([point("b", n=1)], "variant is a in the baseline but b now; add --ignore=variant "),
        ([point(n=1, source={"cold_cache": True})], "add --ignore=cold_cache "),
    ],
)
def test_without_a_case_in_common_it_names_what_differs(ck, new, cause):
    record("old", [point(n=1)])
    record("new", new)
    error = ck("compare", "experiment:new", baseline="old", expect=1)["error"]
    assert cause in error
