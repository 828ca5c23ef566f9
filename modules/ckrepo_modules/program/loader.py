"""Reads a program's directory into a checked `Program`, running none of its code."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from ckrepo import CkError, timer
from ckrepo.errors import suggest
from ckrepo.values import convert
from ckrepo.words import plain
from ckrepo_modules.common.digests import digest_of, file_digest
from ckrepo_modules.common.expressions import evaluate
from ckrepo_modules.common.metrics import Direction, Metric, find_metric
from ckrepo_modules.program.description.commas import with_expressions_whole
from ckrepo_modules.program.description.inline import write_inline_program
from ckrepo_modules.program.description.model import DESCRIPTION_FILE, Program, Variant
from ckrepo_modules.program.description.reader import Function, Reader
from ckrepo_modules.program.description.revision import revision_of
from ckrepo_modules.program.description.schema import (
    FILLS,
    VARIANT_PREFIX,
    Array,
    MetricKeys,
    Parameter,
    Plan,
    ProgramSection,
    Scalar,
    Tolerance,
    VariantSection,
    as_list,
    is_array_file,
    split_member,
)
from ckrepo_modules.program.description.spelling import Spellings, default_spellings, listed_spellings, recorded
from ckrepo_modules.program.description.translated import write_translated_program
from ckrepo_modules.program.description.values import ARITHMETIC
from ckrepo_modules.program.runner import find_runner

_RUNNERS_BY_KEY = {"function": "python", "command": "command"}
_GIVEN_NAMES = ("device", "dataset")


def load_program(directory: Path, name: str) -> Program:
    origin = directory / DESCRIPTION_FILE
    if not origin.is_file():
        return _load_translated(directory, name)
    with timer("read program"):
        return _Loader(origin).load(name)


def load_inline_program(description: Mapping[str, Any], name: str, title: str, under: Path | None = None) -> Program:
    """One that is given as a dict. A mistake in it is reported under `title`."""
    return replace(_load_generated(write_inline_program(description, under), name, title), is_inline=True)


def _load_generated(directory: Path, name: str, title: str) -> Program:
    try:
        return load_program(directory, name)
    except CkError as error:  # the user never wrote that file
        raise CkError(str(error).replace(str(directory / DESCRIPTION_FILE), title)) from error


def _load_translated(directory: Path, name: str) -> Program:
    if not (place := write_translated_program(directory)):
        raise _no_description(directory, name)
    program = _load_generated(place, name, f"the translation of {name}")
    own = {file: directory / file for file in program.files if (directory / file).is_file()}
    return replace(program, directory=directory, files=program.files | own)


def _no_description(directory: Path, name: str) -> CkError:
    if not directory.is_dir():
        return CkError(f"no directory {directory}")
    near = suggest(DESCRIPTION_FILE, (path.name for path in directory.glob("*.[yY]*")))
    return CkError(
        f"{directory} has no {DESCRIPTION_FILE}{near or '; `add program:NAME --template=opencl` writes one'}"
    )


def _read_description(origin: Path) -> dict[str, Any]:
    from ckrepo.safe_yaml import parse_yaml

    content = origin.read_bytes()
    # A program that was given as a dict is kept as JSON, whose spelling is not its author's.
    document = parse_yaml(content, str(origin), as_typed=not re.match(rb'\s*\{\s*"', content))
    if not isinstance(plain(document), dict | None):
        raise CkError(f"{origin} must hold keys and values, not a {type(plain(document)).__name__}")
    return plain(document) or {}


class _Loader:
    def __init__(self, origin: Path) -> None:
        self.reader = Reader(origin)
        document = with_expressions_whole(_read_description(origin))
        if isinstance(document.get("tolerance"), int | float):
            raise self.reader.error("tolerance", "give it as {rtol: 1e-4, atol: 0}, or as file.py:function")
        self.spec = self.reader.section(document, ProgramSection, "")
        self.functions: dict[str, Function] = {}
        self.spellings: dict[str, Spellings] = {}  # of the parameters
        self.files, self.declared = {origin.name: origin}, {origin.name}
        self.digests = {origin.name: file_digest(origin)}

    def load(self, name: str) -> Program:
        spec, reader = self.spec, self.reader
        if not spec.variants:
            raise reader.error("variants", "describe at least one variant")
        sections = {key: self._split_variant(key, value) for key, value in spec.variants.items()}
        # A dataset brings parameters of its own. A program's own name hides one that ck-lite gives.
        taken = {*spec.params, *(key for section, _ in sections.values() for key in section.tune)}
        reader.names = None if spec.dataset else set(_GIVEN_NAMES) - taken
        params = {key: self._parameter(key, value) for key, value in spec.params.items()}
        # What all variants share can depend on a tunable, such as the element type.
        shared = Reader(reader.origin, names=reader.names)
        shared.files, shared.named = reader.files, reader.named
        self._define(shared, {key for section, _ in sections.values() for key in section.tune} - params.keys(), "tune")
        self._derive(shared, spec.derived)
        arrays = self._arrays(shared, spec.arrays, {})
        _make_sizes_whole(params, arrays)
        self._check_judges(shared, arrays)
        _check_work(shared, spec)
        Reader(reader.origin, names=None).expressions(spec.ck_keys, "ck_keys")
        for pattern in spec.files:
            shared.matching_files(pattern, "files")
        variants = {key: self._variant(key, *parts, arrays) for key, parts in sections.items()}
        if sum(variant.baseline for variant in variants.values()) > 1:
            raise reader.error("variants", "mark only one variant as the baseline")
        plans = {key: self._plan(key, value) for key, value in spec.plans.items()}
        metrics = {key: self._metric(key, value) for key, value in spec.metrics.items()}
        return Program(
            name, reader.directory, spec, params, arrays, self._with_reference_source(variants), plans, metrics,
            self.functions, tuple(sorted(reader.files)), self.files, self.digests,
            frozenset(self.files.keys() - self.declared - reader.declared_files()),
        )  # fmt: skip

    def _define(self, reader: Reader, names: Iterable[str], key: str) -> None:
        for name in names:
            if not name.isidentifier():
                raise reader.error(key, f"{name!r} cannot be a name: use letters, digits and _")
            if reader.names is not None:
                if name in reader.names:
                    raise reader.error(key, f"{name!r} is defined twice; rename one")
                reader.names.add(name)

    def _parameter(self, name: str, value: Any) -> Parameter:
        key = f"params.{name}"
        if isinstance(value, list):
            raise self.reader.error(key, "give one default; list values under 'choices', in a plan, or under 'tune'")
        if isinstance(value, str) and ARITHMETIC.fullmatch(value):
            value = {"like": value}
        given = value if isinstance(value, dict) else {"default": value}
        if isinstance(choices := given.get("choices"), list):
            self.spellings[name] = listed_spellings(choices)
            given = given | {"choices": recorded(choices), "default": _as_listed(given.get("default"), choices)}
        else:
            self.spellings[name] = default_spellings(given.get("default"))
        parameter = self.reader.section(given, Parameter, key)
        if parameter.default is None and parameter.like is None:
            if not parameter.choices:
                raise self.reader.error(key, "give it a default value")
            parameter.default = parameter.choices[0]
        self.reader.expression(parameter.like, f"{key}.like")
        self._define(self.reader, [name], "params")
        return parameter

    def _plan(self, name: str, value: Any) -> Plan:
        """Its values are read as those of flags are."""
        if isinstance(value, dict) and isinstance(cases := value.get("cases"), list):
            value = value | {"cases": [_recorded_values(case) if isinstance(case, dict) else case for case in cases]}
        plan = self.reader.section(value, Plan, f"plans.{name}")
        plan.params = _recorded_values(plan.params)
        return plan

    def _metric(self, name: str, value: Any) -> Metric:
        given = value if isinstance(value, dict) else {"direction": value}
        if plain(given.get("direction")) not in (None, *get_args(Direction)):
            raise self.reader.error(f"metrics.{name}", "give the direction as minimize or maximize")
        keys = self.reader.section(given, MetricKeys, f"metrics.{name}")
        return Metric(name, keys.unit, keys.direction or find_metric(name).direction)

    def _derive(self, reader: Reader, derived: dict[str, Any]) -> None:
        for name, formula in derived.items():
            reader.expression(formula, f"derived.{name}")
            derived[name] = plain(formula)
            self._define(reader, [name], "derived")

    def _function(self, reader: Reader, reference: str, key: str) -> None:
        self.functions[reference] = reader.function(reference, key)

    def _arrays(self, reader: Reader, sections: dict[str, Any], shared: dict[str, Array]) -> dict[str, Array]:
        arrays = {name: reader.section(value, Array, f"arrays.{name}") for name, value in sections.items()}
        measurable = [name for name, array in (shared | arrays).items() if not array.scratch]
        for name, array in arrays.items():
            key = f"arrays.{name}"
            self._define(Reader(reader.origin, reader.key, reader.names), [name], "arrays")
            if len(array.sources) > 1 or (array.scratch and array.output):
                raise reader.error(key, "give one of fill, generator, file and dataset, and one of output and scratch")
            if (array.min, array.max) != (None, None) and not (array.is_random and array.fill in (None, "random")):
                raise reader.error(key, "'min' and 'max' go with 'fill: random'")
            reader.expressions({"min": array.min, "max": array.max}, key)
            if array.shape is None and array.is_filled:
                raise reader.error(key, "add the key 'shape'")
            if isinstance(array.fill, str) and array.fill not in FILLS:
                raise reader.error(f"{key}.fill", f"no fill {array.fill!r}{suggest(array.fill, FILLS)}")
            if array.dataset and not self.spec.dataset:
                raise reader.error(key, "name the default dataset with the program's key 'dataset'")
            reader.expressions(array.shape or (), f"{key}.shape", measurable if array.scratch else ())
            reader.element_type(array.dtype, f"{key}.dtype")
            if array.generator:
                self._function(reader, array.generator, f"{key}.generator")
            if array.file:
                reader.file(split_member(array.file)[0], f"{key}.file")
        return arrays

    def _check_judges(self, reader: Reader, arrays: dict[str, Array]) -> None:
        spec = self.spec
        if spec.reference and not any(array.output for array in arrays.values()):
            raise reader.error("arrays", "mark the arrays that the reference predicts with 'output: true'")
        if spec.reference and spec.reference.startswith(VARIANT_PREFIX):
            if (name := spec.reference.removeprefix(VARIANT_PREFIX)) not in spec.variants:
                raise reader.error("reference", f"no variant {name!r}{suggest(name, spec.variants)}")
        elif spec.reference and is_array_file(spec.reference):
            reader.file(split_member(spec.reference)[0], "reference")
        elif spec.reference:
            self._function(reader, spec.reference, "reference")
        if spec.check:
            self._function(reader, spec.check, "check")
        if isinstance(spec.tolerance, Tolerance):
            reader.expressions({"rtol": spec.tolerance.rtol, "atol": spec.tolerance.atol}, "tolerance")
        elif spec.tolerance:
            self._function(reader, spec.tolerance, "tolerance")

    def _split_variant(self, name: str, value: Any) -> tuple[VariantSection, dict[str, Any]]:
        """The keys that every variant has, and those of its runner."""
        key = f"variants.{name}"
        if name == "all" or "," in name or not name.strip():
            raise self.reader.error("variants", f"{name!r} cannot name a variant, as --variant could not choose it")
        keys = dict(self.reader.section(value, dict[str, Any], key))
        if "source" not in keys and (own_keys := sorted(keys.keys() & _RUNNERS_BY_KEY)):
            keys.setdefault("runner", "triton" if "grid" in keys else _RUNNERS_BY_KEY[own_keys[0]])
        if "call" in keys:
            keys.setdefault("runner", "native")
        if str(keys.get("source")).endswith(".cu"):
            keys.setdefault("runner", "cuda")
        common = {field: keys.pop(field) for field in VariantSection.__struct_fields__ if field in keys}
        return self.reader.section(common, VariantSection, key), keys

    def _variant(self, name: str, section: VariantSection, keys: dict[str, Any], shared: dict[str, Array]) -> Variant:
        reader = Reader(self.reader.origin, f"variants.{name}", self.reader.names)
        self._define(reader, section.tune, "tune")
        self._define(reader, self.spec.derived, "derived")
        self._derive(reader, section.derived)
        typed = {key: _tunable_values(reader, key, values) for key, values in section.tune.items()}
        tune = {key: list(dict.fromkeys(recorded(values))) for key, values in typed.items()}
        spellings = self.spellings | {key: listed_spellings(values) for key, values in typed.items()}
        requires, constraints = as_list(section.requires), as_list(section.constraints)
        reader.expressions(requires, "requires")
        reader.expressions(constraints, "constraints")
        reader.expression(section.suits, "suits")
        _check_work(reader, section)
        for key, formula in section.defaults.items():
            if key not in tune:
                raise reader.error("defaults", f"no tunable {key!r}{suggest(key, tune)}")
            section.defaults[key] = given = _as_listed(formula, typed[key])
            reader.expression(None if given in tune[key] else given, f"defaults.{key}")
        arrays = shared | self._arrays(reader, section.arrays, shared)
        if any(array.output != (key in shared and shared[key].output) for key, array in arrays.items()):
            raise reader.error("arrays", "outputs belong under the program's own 'arrays'")
        try:
            runner = find_runner(section.runner)
        except CkError as error:
            raise reader.error("runner", str(error)) from error
        own_keys = reader.section(keys, runner.Keys, "", also_known=VariantSection.__struct_fields__)
        settings = runner.read(own_keys, arrays, reader)
        files = self.reader.files | reader.files
        self.files |= files
        self.declared |= reader.declared_files()
        self.digests |= {file: file_digest(path) for file, path in files.items() if file not in self.digests}
        digests = {file: self.digests[file] for file in files}
        return Variant(
            name=name,
            runner=section.runner,
            settings=settings,
            baseline=section.baseline,
            note=section.note,
            requires=requires,
            suits=section.suits,
            tune=tune,
            spellings={key: words for key, words in spellings.items() if words},
            defaults=section.defaults,
            constraints=constraints,
            derived=self.spec.derived | section.derived,
            arrays=arrays,
            flops=self.spec.flops if section.flops is None else section.flops,
            bytes=self.spec.bytes if section.bytes is None else section.bytes,
            files=tuple(sorted(files)),
            source_hash=revision_of(name, section, keys, self.spec, shared, digests, files.values()),
            format_1_hash=digest_of(digests | {DESCRIPTION_FILE: self.digests[DESCRIPTION_FILE]}),
            dataset_tags=tuple(convert(section.dataset_tags, list[str], "dataset_tags")),
        )

    def _with_reference_source(self, variants: dict[str, Variant]) -> dict[str, Variant]:
        """A variant that is the reference belongs to the source of all the others."""
        if not (self.spec.reference or "").startswith(VARIANT_PREFIX):
            return variants
        judge = variants[str(self.spec.reference).removeprefix(VARIANT_PREFIX)]
        default = [values[0] for values in judge.tune.values()], judge.defaults, judge.constraints
        return {
            name: replace(
                variant,
                source_hash=digest_of(variant.source_hash, judge.source_hash, default),
                format_1_hash=digest_of(variant.format_1_hash, judge.format_1_hash),
            )
            for name, variant in variants.items()
        }


def _make_sizes_whole(params: dict[str, Parameter], arrays: dict[str, Array]) -> None:
    """YAML reads `n: 1e6` as a float."""
    for side in {side for array in arrays.values() for side in array.shape or ()} & params.keys():
        if isinstance(default := params[str(side)].default, float) and default.is_integer():
            params[str(side)].default = int(default)


def _check_work(reader: Reader, section: ProgramSection | VariantSection) -> None:
    for key, formula in (("flops", section.flops), ("bytes", section.bytes)):
        reader.expression(formula, key)
        if "^" in str(formula):  # it would give a wrong rate without a word
            raise reader.error(key, "write a power as **, since ^ is exclusive or")


def _tunable_values(reader: Reader, name: str, values: Any) -> list[Any]:
    """As they were typed."""
    key = f"tune.{name}"
    if isinstance(values, str):
        try:
            values = list(evaluate(values, {}))
        except (CkError, TypeError) as error:
            raise reader.error(key, f"expected a list, or an expression that gives one ({error})") from error
    if not reader.section(as_list(values), list[Scalar], key):
        raise reader.error(key, "list at least one value")
    return as_list(values)


def _as_listed(value: Any, listed: list[Any]) -> Any:
    """The listed value that is spelled so, or else the one that means the same."""
    same = (*(one for one in listed if str(one) == str(value)), *(one for one in listed if one == value))
    return recorded(same[0]) if same else plain(value)


def _recorded_values(given: dict[str, Any]) -> dict[str, Any]:
    return {name: recorded(values) for name, values in given.items()}
