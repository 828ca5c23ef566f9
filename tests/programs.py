"""Programs for tests to run and to edit."""

import json
import shutil
import signal
import sys
import time
from pathlib import Path

import psutil
import yaml

from ckrepo_modules.engine.protocol import FIRST_LAUNCH

COMMAND = [sys.executable, "-m", "ckrepo"]
FIXTURES = Path(__file__).parent / "fixtures" / "programs"


def copy_program(name, destination=None):
    return Path(shutil.copytree(FIXTURES / name, Path(destination or name).absolute()))


def faulty_hangs(request, step):
    """For `limit_only`: whether the program `faulty` has come to a build or a launch that does not end."""
    return "'FAULT': 'SLOW_BUILD'" in request or ("'FAULT': 'HANG'" in request and step == FIRST_LAUNCH)


def write_program(directory, description, **files):
    """`reference_py="..."` writes reference.py."""
    directory = Path(directory).absolute()
    directory.mkdir(exist_ok=True)
    text = description if isinstance(description, str) else yaml.safe_dump(description, sort_keys=False)
    (directory / "program.yaml").write_text(text)
    for name, content in files.items():
        (directory / ".".join(name.rsplit("_", 1))).write_text(content)
    return directory


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def statuses(result):
    return [point["status"] for point in result["points"]]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return outcome


def heed_ctrl_c():
    """For `preexec_fn`: a shell starts background jobs, and so their children, with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def t1_file(tunables, *conditions):
    space = {"TuningParameters": [{"Name": name, "Type": "int", "Values": values} for name, values in tunables.items()]}
    space["Conditions"] = [{"Expression": condition, "Parameters": []} for condition in conditions]
    Path("t1.json").write_text(json.dumps({"ConfigurationSpace": space}), encoding="utf-8-sig")
    return "t1.json"


def simulated(directory="made", *, variants=None, program=None, **keys):
    """A program for the `gpu` fixture. `keys` go to each variant, and `program` to the whole."""
    description = {
        "params": {"n": 4},
        "arrays": {"x": {"shape": [16]}, "y": {"shape": [16], "output": True}},
        "reference": "reference.py:double",
        "flops": 1e6,
        "variants": {name: {"runner": "simulated"} | keys | own for name, own in (variants or {"v": {}}).items()},
    }
    return write_program(directory, description | (program or {}), reference_py="def double(x): return 2 * x")


def tunables(point):
    return {name: point["params"][name] for name in point["provenance"]["tunables"]}


def compiled(directory="compiled"):
    """A C program that lists no tunable `flags`. It reports 7 ms if it is built with -Os, and else 1."""
    variant = {"build": ["cc", "-o", "t", "t.c"], "command": ["./t"], "metrics": {"time_ms": r"(\d+)"}}
    source = "#ifdef __OPTIMIZE_SIZE__\n#define T 7\n#else\n#define T 1\n#endif\n"
    source += '#include <stdio.h>\nint main(void) { printf("%d", T); }\n'
    return write_program(directory, {"variants": {"v": variant}}, t_c=source)


def times(result):
    return [point["metrics"]["time_ms"] for point in result["points"]]
