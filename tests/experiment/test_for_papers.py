"""LaTeX and the speed-up column."""

from pathlib import Path

from recorded import kernel_and_numpy, point, record


def test_latex_keeps_text_as_text(ck):
    names = [r"\input{x} & 5% #1", "[a_b]^~$", "*--<|>"]
    record("e", [point(name, time, noise=0, my_n=-1) for name, time in zip(names, (1.23456, 2e-5, 3), strict=True)])
    ck("table", "experiment:e", columns="variant,my_n,time_ms", file="t.tex")
    assert Path("t.tex").read_text().splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\hline",
        r"variant & my\_n & time\_ms \\",
        r"\hline",
        r"\textbackslash{}input\{x\} \& 5\% \#1 & $-$1 & 1.235 \\",
        r"{[}a\_b]\textasciicircum{}\textasciitilde{}\$ & $-$1 & $2\times10^{-5}$ \\",
        r"{*}-{}-\textless{}\textbar{}\textgreater{} & $-$1 & 3 \\",
        r"\hline",
        r"\end{tabular}",
    ]
    assert ck("best", "experiment:e", format="latex")["text"].splitlines()[2].startswith("variant & time\\_ms &")


def test_the_speed_up_is_over_the_newest_baseline_of_the_same_problem(ck):
    def made(variant, time, n, **keys):
        return point(variant, time, noise=0, n=n, source={"baseline": "lib"}, **keys)

    record("e", [made("lib", 1, 1), made("k", 2, 1), made("k", 2, 2), made("k", 2, 3), made("lib", 1, 2)])
    record("e", [made("lib", 6, 1), made("lib", 1, 3, status="wrong_result")])
    assert [row["speedup"] for row in ck("table", "experiment:e", variant="k", speedup=True)["rows"]] == [3, 0.5, None]
    assert ck("table", "experiment:e", pivot=True, speedup="k")["rows"][1] == {"n": 2, "lib": 2, "k": 1}
    assert "time_ms | speedup" in ck("best", "experiment:e", speedup=True, format="markdown")["text"]
    assert ck("best", "experiment:e", columns="n,speedup")["rows"][0] == {"n": 1, "speedup": 3}
    assert "'lib'" in ck("table", "experiment:e", speedup="libb", expect=1)["error"]


def test_a_baseline_on_the_host_counts_for_its_gpu(ck):
    record("e", kernel_and_numpy("H100", 1, 8))
    assert round(ck("table", "experiment:e", speedup="numpy")["rows"][0]["speedup"]) == 8
    assert "--speedup=VARIANT" in ck("table", "experiment:e", speedup=True, expect=1)["error"]
