"""The keys of `program.yaml`. docs/program-yaml.md says what they mean."""

import re
from typing import Any, Literal

from msgspec import Struct

Scalar = int | float | str | bool
Formula = int | float | str | bool  # an expression; YAML reads the simplest ones as numbers

VARIANT_PREFIX = "variant:"  # of a reference that is another variant
BFLOAT16 = "bfloat16"
RANDOM_FILLS = ("random", "normal", "positive")
FILLS = (*RANDOM_FILLS, "arange", "zeros", "ones")

_OPENCL_TYPES = {"half": "float16", "float": "float32", "double": "float64", "char": "int8", "uchar": "uint8"}
_OPENCL_TYPES |= {"short": "int16", "ushort": "uint16", "int": "int32", "uint": "uint32"}
_OPENCL_TYPES |= {"long": "int64", "ulong": "uint64"}
# Each name of a type -> numpy's name for it.
DTYPES = _OPENCL_TYPES | {name: name for name in (*_OPENCL_TYPES.values(), BFLOAT16, "complex64", "complex128", "bool")}


def split_vector(name: str) -> tuple[str, int] | None:
    """The element type and the width of a type as OpenCL C spells it, such as float4; None for any other name."""
    match = re.fullmatch(r"([a-z]+)(2|3|4|8|16)?", name)
    return (match[1], int(match[2] or 1)) if match and match[1] in DTYPES else None


def item_size(dtype: str) -> int:
    return int(dtype.lstrip("abcdefghijklmnopqrstuvwxyz") or 8) // 8


def as_list(value: Any) -> list[Any]:
    """Where a key takes a list, a lone item may stand without the brackets."""
    return value if isinstance(value, list) else [value]


class Section(Struct, forbid_unknown_fields=True, kw_only=True):
    """A part of the file, in which an unknown key is a mistake."""


class Parameter(Section):
    default: Scalar | None = None
    like: str | None = None
    min: float | None = None
    max: float | None = None
    choices: list[Scalar] | None = None


class Array(Section):
    shape: list[Formula] | None = None
    dtype: str | None = None
    fill: Scalar | None = None
    min: Formula | None = None
    max: Formula | None = None
    generator: str | None = None
    file: str | None = None
    dataset: str | None = None
    output: bool = False
    scratch: bool = False

    @property
    def sources(self) -> list[str]:
        return [key for key in ("fill", "generator", "file", "dataset") if getattr(self, key) is not None]

    @property
    def has_data(self) -> bool:
        """True of an input, and of an output or work space that starts each repetition with given values."""
        return bool(self.sources) or not self.is_written

    @property
    def is_filled(self) -> bool:
        """Whether the description alone gives its shape, its type and any values."""
        return self.sources in ([], ["fill"])

    @property
    def is_random(self) -> bool:
        return self.has_data and self.is_filled and self.fill in (None, *RANDOM_FILLS)

    @property
    def is_written(self) -> bool:
        return self.output or self.scratch


class Tolerance(Section):
    rtol: Formula | None = None
    atol: Formula | None = None


class MetricKeys(Section):
    unit: str = ""
    direction: Literal["minimize", "maximize"] | None = None


class Plan(Section):
    description: str = ""
    variant: list[str] | str | None = None
    dataset: list[str] | str | None = None
    repetitions: int | None = None
    params: dict[str, Any] = {}
    cases: list[dict[str, Scalar]] | str | None = None


class VariantSection(Section):
    """The keys that every variant has. The others are its runner's."""

    description: str = ""
    note: str = ""
    runner: str = "opencl"
    baseline: bool = False
    requires: list[Formula] | str = []
    suits: Formula = True
    dataset_tags: list[str] | str = []
    tune: dict[str, Any] = {}
    defaults: dict[str, Any] = {}
    constraints: list[Formula] | str = []
    derived: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    flops: Formula | None = None
    bytes: Formula | None = None


class ProgramSection(Section):
    variants: dict[str, Any]
    description: str = ""
    params: dict[str, Any] = {}
    derived: dict[str, Any] = {}
    dataset: str | None = None
    arrays: dict[str, Any] = {}
    reference: str | None = None
    library: Literal["torch", "cupy", "jax"] | None = None  # whose arrays the reference and the tolerance take
    trivial_reference: bool = False  # it is meant to be wholly non-finite, or the same for all inputs
    tolerance: Tolerance | str | None = None
    check: str | None = None
    flops: Formula | None = None
    bytes: Formula | None = None
    metrics: dict[str, Any] = {}
    plans: dict[str, Any] = {}
    ck_keys: dict[str, Formula] = {}
    files: list[str] = []


def is_array_file(name: str) -> bool:
    return split_member(name)[0].lower().endswith((".npy", ".npz"))


def split_member(name: str) -> tuple[str, str]:
    """`data.npz:x` -> the file, and the array in it."""
    file, _, member = name.rpartition(":")
    return (file, member) if file.lower().endswith(".npz") else (name, "")
