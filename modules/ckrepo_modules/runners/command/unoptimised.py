"""Checks a command's outputs against those of the same source and macros, built without optimisation."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from hashlib import sha256
from itertools import zip_longest

from ckrepo.values import split_words
from ckrepo_modules.program.description.compiler_flags import FLAGS, UNOPTIMISED
from ckrepo_modules.program.description.schema import Tolerance
from ckrepo_modules.program.runner import Job, PointFailure
from ckrepo_modules.runners.command.expectations import Results, title_of
from ckrepo_modules.runners.command.settings import STREAMS

Outputs = dict[str, bytes]

_RTOL = 1e-4
_OPTIMISES = re.compile(r"-O|--param|--use_fast_math|-f(?!openmp)|-m(?!32$|64$)")
_NUMBER = re.compile(rb"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,4})?")
_TOKEN = re.compile(_NUMBER.pattern + rb"|-?nan\b|[^\s\d.+-]+|\S")
_SAYS_NOTHING = re.compile(rb"(?:\s|-?nan|-?inf)*+", re.IGNORECASE)


def unoptimised_job(job: Job) -> Job:
    words = split_words(re.sub(r"--param\s+", "--param=", str(job.tuning[FLAGS])))
    flags = shlex.join([UNOPTIMISED, *(word for word in words if not _OPTIMISES.match(word))])
    return replace(job, tuning=job.tuning | {FLAGS: flags})


def outputs_of(results: Results, names: list[str]) -> Outputs:
    """A file that was not written counts as empty."""

    def content(name: str) -> bytes:
        try:
            return results.path_of(name).read_bytes()
        except PointFailure:
            return b""

    return {name: content(name) for name in names}


def digest_of_outputs(outputs: Outputs) -> list[int]:
    return [int.from_bytes(sha256(content).digest()[:8]) for content in outputs.values()]


class Unoptimised:
    """`expected` holds the outputs that were the same in every run of that build."""

    def __init__(self, run: Callable[[], Outputs]) -> None:
        self._run, self._failure = run, ""
        self.expected: Outputs = {}
        self._unstable: list[str] = []
        try:
            self.expected = run()
            self._run_again()
        except PointFailure as failure:
            if failure.fatal:
                raise
            self.expected, self._failure = {}, f"the unoptimised build fails: {failure}"

    def _run_again(self) -> None:
        if any(self.expected.values()):
            again = self._run()
            self._unstable += [name for name in self.expected if again[name] != self.expected[name]]
            self.expected = {name: one for name, one in self.expected.items() if name not in self._unstable}

    @property
    def doubt(self) -> str:
        """Why it verifies nothing, if so."""
        telling = [name for name, content in self.expected.items() if not _SAYS_NOTHING.fullmatch(content)]
        blank = [name for name, content in self.expected.items() if not content and name not in STREAMS]
        if telling == ["stderr"] and blank:  # as when it rejects its input, and exits with 0
            said = self.expected["stderr"].decode(errors="replace").strip().partition("\n")[0].strip()
            return f"it writes nothing to {blank[0]}, and says: {said[:200]}"
        if telling:
            return ""
        if self._unstable:
            return f"{title_of(self._unstable[0])} differs between two runs of the unoptimised build"
        state = "holds no finite number" if any(map(bytes.strip, self.expected.values())) else "is empty"
        return self._failure or f"what it is checked by ({', '.join(self.expected)}) {state}"

    def check(self, job: Job, found: Outputs) -> None:
        if self._difference(job, found):
            self._run_again()  # two runs within a second agree on a time stamp
            if difference := self._difference(job, found):
                raise PointFailure("wrong_result", difference)

    def _difference(self, job: Job, found: Outputs) -> str:
        given = job.program.spec.tolerance if isinstance(job.program.spec.tolerance, Tolerance) else Tolerance()
        rtol, atol = job.amount(_RTOL if given.rtol is None else given.rtol), job.amount(given.atol or 0)
        for name, wanted in self.expected.items():
            if difference := first_difference(found[name], wanted, rtol, atol):
                return f"{title_of(name)} {difference}"
        return ""


def first_difference(found: bytes, wanted: bytes, rtol: float, atol: float) -> str:
    """Text may differ in white space, and its fractions within the tolerance. Other content must be the same."""
    if found == wanted:
        return ""
    if not (_is_text(found) and _is_text(wanted)):
        return f"differs from the unoptimised build's ({len(found):,} and {len(wanted):,} bytes)"
    for own, other in zip_longest(_TOKEN.finditer(found), _TOKEN.finditer(wanted)):
        if not (own and other and (own[0] == other[0] or _are_close(own[0], other[0], rtol, atol))):
            line = found.count(b"\n", 0, own.start() if own else len(found.rstrip())) + 1
            words = [repr(one[0][:40].decode(errors="replace")) if one else "nothing more" for one in (own, other)]
            return f"has {words[0]} in line {line}, where the unoptimised build has {words[1]}"
    return ""


def _is_text(content: bytes) -> bool:
    return not re.search(rb"[\x00-\x08\x0e-\x1a]", content)


def _are_close(own: bytes, other: bytes, rtol: float, atol: float) -> bool:
    if not (_NUMBER.fullmatch(own) and _NUMBER.fullmatch(other)):
        return {own, other} == {b"nan", b"-nan"}
    found, wanted = Decimal(own.decode()), Decimal(other.decode())
    if not re.search(rb"[.eE]", own + other):
        return found == wanted
    # The least change can round a printed digit the other way.
    places = {len(re.split(rb"[eE]", text)[0].partition(b".")[2]) for text in (own, other)}
    rounding = Decimal(1).scaleb(int(wanted.as_tuple().exponent)) if len(places) == 1 and min(places) > 1 else 0
    return abs(found - wanted) <= Decimal(atol) + Decimal(rtol) * abs(wanted) + rounding
