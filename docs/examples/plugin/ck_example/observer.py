"""An observer: the page faults of one repetition, for `--observe=faults`."""

import resource

from ckrepo_modules.engine.observer import Job, Metric, Observer, Repeat

REPETITIONS = 4


class PageFaults(Observer):
    metrics = (Metric("page_faults", "", "minimize"),)

    def observe(self, job: Job, repeat: Repeat) -> dict[str, float]:
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        repeat(REPETITIONS)
        return {"page_faults": (resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before) / REPETITIONS}
