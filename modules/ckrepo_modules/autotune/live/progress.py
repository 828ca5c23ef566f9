"""Tells the user how a search is going."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from ckrepo.terminal import count_of, is_watched, printable, say
from ckrepo_modules.autotune.flags import SearchFlags
from ckrepo_modules.autotune.live.tuner import Tuner
from ckrepo_modules.autotune.output import describe_configuration, describe_size
from ckrepo_modules.common.metrics import describe_value
from ckrepo_modules.experiment.labels import label_of

_WORTH_A_LINE = 0.01  # a gain, as a fraction


@contextmanager
def progress_of(tuner: Tuner, flags: SearchFlags, started: float) -> Iterator[Callable[[], None]]:
    """Yields what to call after each point. Every gain gets a line, and a terminal also gets a bar."""
    space, history, objective = tuner.task.space, tuner.history, tuner.objective
    subject = label_of({"program": tuner.task.program.name, **tuner.task.setting, "device": None})
    size = describe_size(space.size, space.exact)
    say(f"tuning {subject} on {tuner.task.executor.device.name}: {size} of {', '.join(space.grids)}")
    if history.resumed:
        say(f"resuming from {count_of(len(history.resumed), 'recorded point')}; --again starts over")
    if history.experience:
        say(f"guided by {'; '.join(source.label for source in history.experience)}")
    bar: Any = None
    if is_watched():
        from tqdm import tqdm

        counted = flags.evaluations or (flags.strategy == "exhaustive" and not flags.budget)
        total = min(flags.evaluations or space.size, space.size) if counted else None
        bar = tqdm(total=total, initial=len(tuner.points), unit=" configurations", leave=False, dynamic_ncols=True)
    told = math.inf

    def report() -> None:
        nonlocal told
        if best := tuner.best:
            value, cost = describe_value(objective.value(best), objective.expression), tuner.cost(best)
            if cost + _WORTH_A_LINE * abs(cost) < told:
                told = cost
                with nullcontext() if bar is None else bar.external_write_mode(sys.stderr):
                    seconds = time.monotonic() - started
                    say(f"{seconds:7.1f} s  #{len(tuner.points):<4} {value}  {describe_configuration(best)}")
            if bar is not None:
                bar.set_postfix_str(printable(f"best {value}"), refresh=False)
        if bar is not None:
            bar.update()

    with nullcontext() if bar is None else bar:
        try:
            yield report
        except KeyboardInterrupt:
            if best := tuner.best:
                value = describe_value(objective.value(best), objective.expression)
                say(f"\nthe best of {len(tuner.points):,} so far: {value}  {describe_configuration(best)}")
            raise
