"""No mutant of the bundled programs and templates is `ok` if its result differs, and each of the others is.

`pytest -m mutation -s` prints the counts. MUTATION_SEED chooses other mutants.
"""

import os
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csr_array, save_npz

import ckrepo
from ckrepo_modules.dataset.source import open_dataset
from ckrepo_modules.device.selection import choose_devices
from ckrepo_modules.program.data.arrays import JobData
from ckrepo_modules.program.data.store import Store, dataset_contents
from ckrepo_modules.program.defaults import default_job
from ckrepo_modules.program.description.model import Problem
from ckrepo_modules.program.loader import load_program
from mutation.operators import OPERATORS
from mutation.oracle import HANGS, RIGHT, UNBUILT, Oracle
from mutation.plain_runs import plain_run
from mutation.subjects import ORIGINAL, SUBJECTS, write_mutants

pytestmark = pytest.mark.mutation

SEED = os.environ.get("MUTATION_SEED", "0")
INPUT_SEEDS = range(3)


@pytest.fixture
def oracle():
    yield (oracle := Oracle())
    oracle.close()


def uneven_matrix(ck):
    """Its rows hold from none of the columns to all of them."""
    rng = np.random.default_rng(0)
    shares = rng.permutation(np.linspace(0, 1, 67) ** 2)[:, None]
    save_npz("uneven.npz", csr_array(rng.uniform(-1, 1, (67, 43)) * (rng.random((67, 43)) < shares)))
    ck("import", "dataset:uneven", file="uneven.npz")
    return "uneven"


def judge_of(subject, directory, mutants, dataset, oracle):
    """A function that gives the oracle's outcome for a mutant's name."""
    program, (device,) = load_program(directory, subject.program), choose_devices(["cpu"], ["opencl"])
    params = {name: param.default for name, param in program.params.items()} | subject.params
    problem, store = Problem(params, dataset and open_dataset(dataset)), Store()
    if dataset:
        problem = replace(problem, facts=dataset_contents(problem, store))

    def run(name):
        job = default_job(program, program.variants[name], problem, device, subject.tuning)
        jobs = (replace(job, problem=replace(problem, seed=seed)) for seed in INPUT_SEEDS)
        return plain_run(mutants[name], [JobData(job, store) for job in jobs])

    original = oracle.results(run(ORIGINAL))
    assert not isinstance(original, str), f"{subject} {original}"
    exact = getattr(program.spec.tolerance, "rtol", None) == 0
    return lambda name, **keys: oracle.outcome(partial(run(name), **keys), original, exact=exact)


def points_of(subject, directory, outcomes, dataset):
    """What ck-lite says of each mutant that builds. Only those that hang get a limit that a busy machine may miss."""
    keys = {"action": "run", "path": directory, "device": "cpu", "repetitions": 1, **subject.params, **subject.tuning}
    keys |= {"dataset": dataset} if dataset else {}
    points = {}
    for timeout, hanging in (("30s", False), ("1s", True)):
        if names := [name for name, one in outcomes.items() if one != UNBUILT and (one == HANGS) == hanging]:
            result = ckrepo.access(keys | {"variant": names, "timeout": timeout})
            assert len(result.get("points", ())) == len(names), result.get("error")
            points |= {point["variant"]: point for point in result["points"]}
    return points


def test_a_mutant_is_ok_exactly_if_its_result_is_right(ck, oracle, monkeypatch):
    matrix, state = uneven_matrix(ck), Path("state").absolute()
    monkeypatch.setenv("STATE", str(state))
    wrong, right, lucky, misjudged = Counter(), 0, [], []
    for subject in SUBJECTS:
        directory, mutants = write_mutants(subject, SEED)
        dataset = matrix if subject.program == "spmv" else None
        judge = judge_of(subject, directory, mutants, dataset, oracle)
        outcomes = {name: judge(name) for name in mutants}
        assert outcomes[ORIGINAL] == RIGHT
        state.mkdir()
        for name, point in points_of(subject, directory, outcomes, dataset).items():
            mutant, is_right = mutants[name], outcomes[name] == RIGHT
            runner, is_ok = mutant.keys.get("runner", "opencl"), point["status"] == "ok"
            story = f"{subject} {name}: {outcomes[name]}, {point['status']} {point.get('message', '')}\n{mutant.change}"
            if is_right:
                right += 1
            elif is_ok and runner == "opencl" and judge(name, zeros_before=True) == RIGHT:
                lucky.append(story)  # the manual lists this among what cannot be caught
                continue
            else:
                wrong[runner, mutant.kind] += 1
            if is_ok != is_right or (is_ok and not point["verified"]) or point["status"] in ("skipped", "build_failed"):
                misjudged.append(story)
        state.rename(directory / state.name)
    print(*(f"{runner} {kind}: {count}" for (runner, kind), count in sorted(wrong.items())), sep="\n")
    print(f"{wrong.total()} wrong and {right} right mutants, of which {len(misjudged)} are misjudged")
    print(f"{len(lucky)} more are ok, and right only by what lies before an array", *lucky, sep="\n")
    if misjudged:
        pytest.fail("\n".join(misjudged), pytrace=False)
    assert wrong.total() >= 200 and right >= 50
    kinds = {*OPERATORS, "caching"} - {"barrier", "rewording"}
    assert set(wrong) >= {(runner, kind) for runner in ("opencl", "python", "command") for kind in kinds}
    assert wrong["opencl", "barrier"]
