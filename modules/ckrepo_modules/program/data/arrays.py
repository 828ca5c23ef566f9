"""Makes a job's input arrays, each once for a problem."""

import math
import os
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ckrepo import CkError, timer
from ckrepo.errors import suggest
from ckrepo.words import plain
from ckrepo_modules.common.array_cache import cached_arrays
from ckrepo_modules.common.digests import digest_of
from ckrepo_modules.common.user_code import call_guarded, load_function, wanted_names
from ckrepo_modules.program.data.dtypes import Values, with_saved_type
from ckrepo_modules.program.data.given_values import conform, only_array, read_arrays
from ckrepo_modules.program.data.libraries import as_array
from ckrepo_modules.program.data.random_inputs import random_array, random_range
from ckrepo_modules.program.data.setup_time import timed_setup
from ckrepo_modules.program.data.store import Store, dataset_contents
from ckrepo_modules.program.description.model import Job
from ckrepo_modules.program.description.reader import Function
from ckrepo_modules.program.description.schema import RANDOM_FILLS, split_member

_ALONE = ""  # the name of what a generator returns by itself
_SETUP_MS = "setup ms"  # how long it took, which is cached with its arrays


class _Lengths(dict[str, range]):
    """Lets `len(ARRAY)` work, making only the arrays that are asked for."""

    def __init__(self, data: "JobData") -> None:
        self.data = data

    def __missing__(self, name: str) -> range:
        if name not in self.data.job.variant.arrays:
            raise KeyError(name)
        return range((*self.data.layout(name)[0], 1)[0])


class JobData(Mapping[str, Any]):
    """All that a program's function can name: input arrays, parameters, derived values, `dataset` and `rng`.

    Draw 0 is what gets timed. Each other draw has other values in the random inputs. `sparse` makes those arrays
    of the draw in which a few elements decide the result.
    """

    def __init__(
        self, job: Job, store: Store, draw: int = 0, sparse: Mapping[str, Callable[[], Values]] | None = None
    ) -> None:
        self.job, self.store, self.draw, self.sparse = job, store, draw, sparse or {}
        self.judged: dict[str, Values] = {}  # the outputs that were last found wrong, and the expected ones
        self.setup_ms: dict[str, float] = {}  # of each thing that the variant has prepared for itself
        self._own = Store()  # a variant's own arrays can depend on its tunables, so they go with the job
        self._inputs = [name for name, array in job.variant.arrays.items() if array.has_data]
        self._layouts: dict[str, tuple[tuple[int, ...], np.dtype[Any]]] = {}
        self._keys: dict[str, str | None] = {}
        self.outputs = [name for name, array in job.variant.arrays.items() if array.output]
        self.restored = [name for name in self._inputs if job.variant.arrays[name].is_written]

    def __getitem__(self, name: str) -> Any:
        if name in self._inputs:
            return self.store_for(name).get_or_make(self.key(name), lambda: self._make(name))
        if self._is_given(name):
            return self.rng("") if name == "rng" else dataset_contents(self.job.problem, self.store)
        return plain(self.job.names[name])

    def _is_given(self, name: str) -> bool:
        """Whether it is `rng` or `dataset`, and the program has not taken that name."""
        variant = self.job.variant
        return name in ("rng", "dataset") and name not in {*self.job.params, *variant.derived, *variant.arrays}

    def __contains__(self, name: object) -> bool:
        return name in self._inputs or name == "rng" or name in self.job.names

    def __iter__(self) -> Iterator[str]:
        return iter([*self._inputs, *self.job.names, "rng"])

    def __len__(self) -> int:
        return len(list(iter(self)))

    @property
    def names_and_lengths(self) -> Mapping[str, Any]:
        return ChainMap(_Lengths(self), self.job.names)  # type: ignore[arg-type]

    def store_for(self, name: str) -> Store:
        return self.store if name in self.job.program.arrays else self._own

    def rng(self, *stream: object) -> np.random.Generator:
        return np.random.default_rng(int(digest_of(self.job.problem.seed, *stream, *[self.draw] * bool(self.draw)), 16))

    def layout(self, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
        if name not in self._layouts:
            self._layouts[name] = (
                (self[name].shape, self[name].dtype)
                if name in self._inputs
                else (self._shape(name) or (), np.dtype(self.job.dtype(name)))
            )
        return self._layouts[name]

    def _shape(self, name: str) -> tuple[int, ...] | None:
        return self.job.shape(name, self.names_and_lengths)

    def range_of(self, name: str) -> tuple[float, float]:
        array = self.job.variant.arrays[name]
        low, high = (None if bound is None else self.job.amount(bound) for bound in (array.min, array.max))
        return random_range(name, array.fill, np.dtype(self.job.dtype(name)), low, high)

    def function(self, reference: Function | str) -> Callable[..., Any]:
        program = self.job.program
        file, name = program.functions[reference] if isinstance(reference, str) else reference

        def load() -> Callable[..., Any]:
            return load_function(program.checked_file(file), name)

        return self.store.get_or_make((program.digests[file], program.files[file], name), load)

    def key(self, name: str) -> str:
        """A hash of all that a named value depends on."""
        if name not in self._keys:
            self._keys[name] = None
            self._keys[name] = digest_of(self._dependencies(name))
        if (key := self._keys[name]) is None:
            raise CkError(f"the generator of array {name!r} needs that array itself")
        return key

    def code_key(self, *, shared: bool) -> list[str]:
        files = self.job.program.shared_files if shared else self.job.variant.files
        return [self.job.program.digests[file] for file in files]

    def _dependencies(self, name: str) -> object:
        job = self.job
        if self._is_given(name):
            return (job.problem.seed, self.draw) if name == "rng" else job.problem.key
        if name not in self._inputs:
            return job.names[name]
        array = job.variant.arrays[name]
        if array.generator:
            origin: object = (
                array.generator,
                self._makers(name)[0],
                self.code_key(shared=array is job.program.arrays.get(name)),
            )
            origin = origin, {key: self.key(key) for key in self._generator_arguments(name)}
        elif array.file:
            origin = array.file, job.program.digests[_file_key(array.file)]
        else:
            origin = (
                (array.dataset, self.key("dataset"))
                if array.dataset
                else (
                    array.fill,
                    self.range_of(name),
                    job.problem.seed,
                    array.is_random and (self.draw, name in self.sparse),
                )
            )
        return name, self._shape(name), job.dtype(name), origin

    def _generator_arguments(self, name: str) -> list[str]:
        generator = self.function(str(self.job.variant.arrays[name].generator))
        return wanted_names(generator, dict.fromkeys(key for key in self if key != name))

    def _make(self, name: str) -> Values:
        array, shape, dtype = self.job.variant.arrays[name], self._shape(name), self.job.dtype(name)
        with timer("generate inputs"):
            if name in self.sparse:
                values = self.sparse[name]()
            elif array.generator:
                values = self._generated(name)
            elif array.file:
                values = only_array(self.read_file(array.file), array.file)
            elif array.dataset:
                values = self._from_dataset(array.dataset)
            else:
                values = self._fill(name, "random" if array.fill is None else array.fill, shape or (), np.dtype(dtype))
            values = conform(name, with_saved_type(np.asarray(values)), shape, dtype).view()
        values.flags.writeable = False
        return values

    def _makers(self, name: str) -> list[str]:
        """The arrays that name the same generator. The first one's call may make them all, in a dict."""
        arrays = self.job.variant.arrays
        return [key for key, array in arrays.items() if array.generator == arrays[name].generator]

    def _generated(self, name: str) -> Values:
        first, *others = self._makers(name)
        # Kept only where others need it, since it may be of a wider type than the array.
        store = self.store_for(first) if others else Store()
        made = store.get_or_make(("generated", self.key(first)), lambda: self._generate(first))
        if _ALONE in made:
            return (made if name == first else self._generate(name))[_ALONE]
        if name not in made:
            raise CkError(f"{self.job.variant.arrays[name].generator} gives no array {name!r}{suggest(name, made)}")
        return made[name]

    def _generate(self, name: str) -> dict[str, Values]:
        def arguments() -> dict[str, Any]:
            given = {key: self[key] for key in self._generator_arguments(name)}
            return given | {"rng": self.rng(name)} if "rng" in given and self._is_given("rng") else given

        def call(given: dict[str, Any]) -> dict[str, Any]:
            made = call_guarded(self.function(str(self.job.variant.arrays[name].generator)), given)
            named = made if isinstance(made, Mapping) else {_ALONE: made}
            return {str(key): as_array(values) for key, values in named.items()}

        def timed() -> dict[str, Any]:
            made, ms = timed_setup(call, arguments)
            return made | {_SETUP_MS: ms}

        if name in self.job.program.arrays:
            return cached_arrays(["generated", self.key(name)], lambda: call(arguments()))
        made = cached_arrays(["setup", self.key(name)], timed)
        self.setup_ms[name] = made.pop(_SETUP_MS)
        return made

    def _from_dataset(self, member: str) -> Any:
        contents = self["dataset"]
        if member not in contents:
            title = self.job.problem.dataset.name if self.job.problem.dataset else ""
            raise CkError(f"dataset {title!r} has no array {member!r}{suggest(member, contents)}")
        return contents[member]

    def read_file(self, reference: str) -> dict[str, Values]:
        """The arrays in a .npy or .npz file, by name."""
        return read_arrays(self.job.program.checked_file(_file_key(reference)), reference)

    def _fill(self, name: str, fill: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Values:
        if fill == "arange":
            return np.arange(math.prod(shape)).astype(dtype).reshape(shape)
        if fill not in RANDOM_FILLS:
            return np.full(shape, conform(name, np.asarray({"zeros": 0, "ones": 1}.get(fill, fill)), None, dtype.name))
        return random_array(shape, dtype, fill, self.range_of(name), lambda start: self.rng(name, start))


def _file_key(reference: str) -> str:
    return os.path.normpath(split_member(reference)[0])
