"""CK 2.6.4 in a process of its own, with a scratch home. Install it with

python -m venv /tmp/ck && /tmp/ck/bin/pip install ck==2.6.4 && export CK_PYTHON=/tmp/ck/bin/python
"""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

# CK asks a web portal for a module that it lacks, unless this setting is off before its first command.
_SERVER = """
import json, sys, time
import ck.kernel as ck
ck.cfg["check_missing_modules"] = "no"
ck.init({})
assert ck.cfg["check_missing_modules"] == "no"
answers, sys.stdout = sys.stdout, sys.stderr
for line in sys.stdin:
    request = json.loads(line)
    start = time.perf_counter()
    result = ck.access(request)
    print(json.dumps([result, time.perf_counter() - start]), file=answers, flush=True)
"""


def ck_python():
    """The interpreter that has CK, or None."""
    return os.environ.get("CK_PYTHON") or (sys.executable if find_spec("ck") else None)


class RealCk:
    """`local` is the directory of the repository that CK works in."""

    def __init__(self, home, local):
        home.mkdir(parents=True, exist_ok=True)
        environment = os.environ | {"HOME": str(home), "CK_REPOS": str(home), "CK_LOCAL_REPO": str(local)}
        pipe = subprocess.PIPE
        command = [ck_python(), "-c", _SERVER]
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=home)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()

    def timed(self, request):
        """The result of `ck.access(request)`, which must succeed, and the seconds that it took."""
        print(json.dumps(request), file=self._process.stdin, flush=True)
        result, seconds = json.loads(self._process.stdout.readline())
        if result["return"]:
            raise RuntimeError(f"CK failed: {result['error']}")
        return result, seconds

    def access(self, **request):
        return self.timed(request)[0]
