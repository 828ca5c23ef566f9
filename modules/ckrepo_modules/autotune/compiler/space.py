"""The flags that a search may set: those that the compiler lists, or those of a CK `compiler` entry."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ckrepo import CkError
from ckrepo_modules.program.description.compiler_flags import FLAGS, only_optimises

Flags = tuple[str, ...]

LEVELS = ("-O3", "-O2")
# These help most often. The first four are tried at the start.
_PROMISING = (
    *("-march=native", "-funroll-loops", "-flto", "-ffast-math", "-fno-tree-vectorize", "-mprefer-vector-width=512"),
    *("-mprefer-vector-width=128", "-fno-plt", "-fipa-pta", "-ftracer", "-fno-if-conversion", "-floop-nest-optimize"),
    *("-fno-unroll-loops", "-falign-loops=64", "-Os"),
)
# These decide whether loops are vectorised, unrolled or restructured, branches removed, calls inlined or code moved.
_MAJOR = re.compile(
    r"-f(no-)?(tree-(loop|slp)-(vectorize|distribut|if-conv)|(slp-)?vectorize|vect-cost|unroll-all|peel-loops|ivopts"
    r"|loop-(interchange|unroll)|(split|unswitch)-(loops|paths)|predictive|variable-exp|if-conversion|ssa-phiopt"
    r"|guess-branch|reorder-blocks($|-alg)|jump-tables|inline-functions$|schedule-insns|rename-registers|tree-(pre|reassoc)"
    r"|align-(functions|jumps)|fp-contract|unsafe-math)"
    r"|--param=(max-(completely-peel(ed-insns|-times)|unroll-times|inline-insns-auto|rtl-if-conversion-unp)|tree-reassoc)"
)
_PROMISING_CHANCE, _MAJOR_CHANCE, _OTHER_CHANCE = 0.2, 0.12, 0.01
_CLANG_SWITCHES = (  # it has no list of its own
    *("vectorize", "slp-vectorize", "unroll-loops", "reroll-loops", "jump-tables", "inline-functions", "builtin"),
    *("strict-aliasing", "omit-frame-pointer", "optimize-sibling-calls", "finite-loops", "math-errno", "signed-zeros"),
    *("reciprocal-math", "associative-math", "finite-math-only", "approx-func", "trapping-math"),
)
# These change the language or the calling convention, add checks or reports, or need a profile or threads.
_NEVER = re.compile(
    r"short-|pack-struct|struct-return|single-precision|exceptions|rtti|unwind|trapv|stack-(protect|c[hl])|harden|vpt"
    r"|profile|branch-prob(abilities)|opt-info|optimization-record|var-tracking|parallelize|patch|auto-var|gc-roots"
    r"|data-races|volatile|threadsafe|enforce-eh|whole-program|float-store|signaling|rounding-math|section-anchors"
)
_CHANGES_RESULTS = re.compile(r"math|Ofast|signed-zeros|-fcx-|approx|precision|unsafe|finite-loops")
_USEFUL_PARAMS = re.compile(
    "unroll|peel|inlin|vect|unswitch|align|case-values|if-conver|iv-|jump-thread|reassoc|tracer"
)
_SWITCH = re.compile(r"^ +-f([\w-]+)\s+\[(en|dis)abled\]$", re.MULTILINE)
_WORDS = re.compile(r"^ +(-f[\w-]+=)\[([\w|-]+)\]\s+(\S+)$", re.MULTILINE)
_PARAM = re.compile(r"^ +(--param=[\w-]+=)(?:<(\d+),(\d+)>)?\s+(\d+)$", re.MULTILINE)


class FlagSpace(NamedTuple):
    options: dict[str, list[str]]  # each option -> the flags that set it
    promising: list[str]

    @property
    def size(self) -> int:
        return len(self.flags)

    @property
    def flags(self) -> list[str]:
        return [flag for flags in self.options.values() for flag in flags]

    def chances(self) -> dict[str, float]:
        """How likely each flag is to matter to a program."""
        chances = {flag: _MAJOR_CHANCE if _MAJOR.match(flag) else _OTHER_CHANCE for flag in self.flags}
        return chances | dict.fromkeys(self.promising, _PROMISING_CHANCE)

    def exact(self) -> "FlagSpace":
        """Without the flags that may change results, for a program whose results are not checked."""
        return _space_of(flag for flag in self.flags if not _CHANGES_RESULTS.search(flag))


def option_of(flag: str) -> str:
    """What the flag sets, so that `-fno-x`, `-fx` and `-fx=2` replace each other."""
    return "-O" if flag.startswith("-O") else re.sub(r"^(-[fm])no-|(?<!--param)=.*", r"\1", flag)


def with_flags(flags: Flags, added: Iterable[str]) -> Flags:
    """The level stays first."""
    return tuple({option_of(flag): flag for flag in (*flags, *added)}.values())


def find_space(compiler: Sequence[str], listed: Iterable[str] | None = None) -> FlagSpace:
    """`listed` takes the place of the compiler's own list."""
    macros = _ask(compiler, "-E", "-dM", "-x", "c", os.devnull).stdout
    if "__GNUC__" not in macros or "nvcc" in compiler[-1]:
        raise CkError(f"--compiler-flags needs GCC or Clang, which {' '.join(compiler)} is not")
    if listed is not None:
        return _space_of(_accepted(compiler, [flag for flag in dict.fromkeys(listed) if _is_allowed(flag)]))
    if "__clang__" in macros:
        switches = [f"-f{no}{name}" for name in _CLANG_SWITCHES for no in ("", "no-")]
        return _space_of(_accepted(compiler, [*_PROMISING, *switches, "-falign-functions=64"]))
    return _space_of([*_accepted(compiler, _PROMISING), *filter(_is_allowed, _listed_by_gcc(compiler))])


def _is_allowed(flag: str) -> bool:
    return only_optimises(FLAGS, flag, LEVELS) and not _NEVER.search(flag) and flag not in ("-O0", "-Og")


def _space_of(flags: Iterable[str]) -> FlagSpace:
    options: dict[str, list[str]] = {}
    for flag in (flags := dict.fromkeys(flags)):
        options.setdefault(option_of(flag), []).append(flag)
    return FlagSpace(options, [flag for flag in _PROMISING if flag in flags])


def _listed_by_gcc(compiler: Sequence[str]) -> Iterator[str]:
    """Each flag that changes what one of the levels sets."""
    for level in LEVELS:
        text = _ask(compiler, "-Q", "--help=optimizers", "--help=params", level).stdout
        yield from (f"-f{'no-' * (state == 'en')}{name}" for name, state in _SWITCH.findall(text))
        for option, words, usual in _WORDS.findall(text):
            yield from (option + word for word in words.split("|") if word != usual and not word.isdigit())
        for option, low, high, usual in _PARAM.findall(text):
            values = (int(usual) // 4, int(usual) // 2, int(usual) * 2 or 1, int(usual) * 4 or 4)
            within = (value for value in values if int(low or 0) <= value <= int(high or 2**31 - 1))
            yield from (f"{option}{value}" for value in within if value != int(usual) and _USEFUL_PARAMS.search(option))


def _accepted(compiler: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Halving finds the few that this compiler does not know in few runs."""
    if not flags or not _ask(compiler, "-Werror", "-O2", *flags, "-S", "-o", "-", "-x", "c", os.devnull).returncode:
        return list(flags)
    half = len(flags) // 2
    return [*_accepted(compiler, flags[:half]), *_accepted(compiler, flags[half:])] if half else []


def _ask(compiler: Sequence[str], *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [*compiler, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=os.environ | {"LC_ALL": "C"},
            check=False,
        )
    except OSError as error:
        raise CkError(f"cannot start the compiler {compiler[0]}: {error.strerror}") from error
