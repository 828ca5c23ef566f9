"""A runner: times an SQLite query."""

import sqlite3
import time
from typing import Any

from ckrepo_modules.program.runner import Job, PointFailure, Runner, Sample, Section, Trial, Verdict


class SqliteKeys(Section):
    setup: list[str]
    query: str
    answer: str  # an expression for the first value that the query returns


class SqliteRunner(Runner):
    Keys = SqliteKeys

    def toolchain(self, job: Job) -> str:
        return sqlite3.sqlite_version

    def start(self, job: Job, data: Any) -> Trial:
        return SqliteTrial(job)


class SqliteTrial(Trial):
    def __init__(self, job: Job) -> None:
        self.job = job
        self.database = sqlite3.connect(":memory:")
        for statement in job.variant.settings.setup:
            self._execute(statement)

    def _execute(self, statement: str) -> list[Any]:
        try:
            return self.database.execute(statement, self.job.params).fetchall()
        except sqlite3.Error as error:
            raise PointFailure("launch_failed", str(error)) from error

    def verify(self) -> Verdict:
        keys = self.job.variant.settings
        found, wanted = self._execute(keys.query)[:1], [(self.job.value(keys.answer),)]
        if found != wanted:
            raise PointFailure("wrong_result", f"the query gives {found}, expected {wanted}")
        return Verdict(self._timed(), metrics={}, verified=True)

    def sample(self, count: int, *, cold_cache: bool) -> list[Sample]:
        return [self._timed() for _ in range(count)]

    def _timed(self) -> Sample:
        start = time.perf_counter()
        self._execute(self.job.variant.settings.query)
        return {"time_ms": (time.perf_counter() - start) * 1e3}
