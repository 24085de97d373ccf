"""A row's time by the clock, and what it costs the gateway."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import psutil

_FEWEST = 3
_QUIET = 0.003  # seconds with no work, by which the gateway counts as done


@dataclass(frozen=True)
class Row:
    """`act` is timed, and raises if its answer is wrong. It is given what `prepare` returns."""

    work: str
    way: str
    act: Callable[[Any], object]
    prepare: Callable[[], object] | None = None
    size: int = 0  # bytes, where a speed says more than a time

    @property
    def direct(self) -> bool:
        return self.way.startswith("direct")


class Timing(NamedTuple):
    median: float
    cpu: float  # the mean, since the log is written in batches
    first: float  # the call before those, with its imports, workers, connections and robots.txt
    rounds: int


def measure(row: Row, pid: int, rounds: int, seconds: float) -> Timing:
    first = _timed(row, row.prepare and row.prepare())
    pids = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    times: list[float] = []
    uncounted, deadline = _cpu_at_rest(pids), time.monotonic() + seconds
    while len(times) < rounds and (len(times) < _FEWEST or time.monotonic() < deadline):
        given = None
        if row.prepare:
            before, given = _cpu_at_rest(pids), row.prepare()
            uncounted += _cpu_at_rest(pids) - before
        times.append(_timed(row, given))
    cpu = _cpu_at_rest(pids) - uncounted
    return Timing(statistics.median(times), cpu / len(times), first, len(times))


def _timed(row: Row, given: object) -> float:
    began = time.perf_counter()
    row.act(given)
    return time.perf_counter() - began


def _cpu_at_rest(pids: list[int]) -> float:
    """Seconds so far, once the work that follows an answer has ended too."""
    now = _cpu(pids)
    for _ in range(100):
        time.sleep(_QUIET)
        before, now = now, _cpu(pids)
        if now - before < _QUIET / 20:
            break
    return now


def _cpu(pids: list[int]) -> float:
    """By Linux's clock of each process (clock_getcpuclockid), which is finer than a tick."""
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)
