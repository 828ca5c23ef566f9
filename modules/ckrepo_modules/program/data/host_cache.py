"""Pushes a job's data out of the processor's caches."""

import numpy as np

from ckrepo_modules.program.data.arrays import Store

# More than the last cache of any GPU, and of all but the largest processors. Drivers report only a part of it.
EVICTION_BYTES = 512 << 20


def evict_host_caches(store: Store) -> None:
    """Read, not write: dirty lines would be written back while the next repetition is timed."""
    ballast = store.get_or_make("host ballast", lambda: np.ones(EVICTION_BYTES // 8, np.int64))
    ballast.sum()
