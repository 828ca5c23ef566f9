"""Which release this is."""

import time

VERSION = "0.3.0"

# This file is the first that a command loads, so `--stats` counts start-up from here.
LOADED_AT = time.perf_counter()
