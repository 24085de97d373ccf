"""A row's time by the clock, and what it costs the gateway."""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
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


Rows = Iterator[Row]  # each is run before the next is made


class Timing(NamedTuple):
    median: float
    cpu: float  # the mean, since the log is written in batches
    first: float  # the call before those, with its imports, workers, connections and robots.txt
    rounds: int


def measure(row: Row, pid: int, rounds: int, seconds: float) -> Timing:
    first = _timed(row, row.prepare and row.prepare())
    meter = _Meter(pid)
    times: list[float] = []
    uncounted, deadline = meter.at_rest(), time.monotonic() + seconds
    while len(times) < rounds and (len(times) < _FEWEST or time.monotonic() < deadline):
        given = None
        if row.prepare:
            before, given = meter.at_rest(), row.prepare()
            uncounted += meter.at_rest() - before
        times.append(_timed(row, given))
    cpu = meter.at_rest() - uncounted
    return Timing(statistics.median(times), cpu / len(times), first, len(times))


def _timed(row: Row, given: object) -> float:
    began = time.perf_counter()
    row.act(given)
    return time.perf_counter() - began


class _Meter:
    """The gateway's CPU, with its workers' and browsers'. One that ends counts as last seen."""

    def __init__(self, pid: int) -> None:
        self._gateway = psutil.Process(pid)
        self._seconds: dict[int, float] = {}

    def at_rest(self) -> float:
        """Seconds so far, once the work that follows an answer has ended too."""
        pids = [each.pid for each in (self._gateway, *self._gateway.children(recursive=True))]
        now = self._read(pids)
        for _ in range(100):
            time.sleep(_QUIET)
            before, now = now, self._read(pids)
            if now - before < _QUIET / 20:
                break
        return now

    def _read(self, pids: list[int]) -> float:
        """By Linux's clock of each process (clock_getcpuclockid), which is finer than a tick."""
        for pid in pids:
            with suppress(OSError):
                self._seconds[pid] = time.clock_gettime(~pid << 3 | 2)
        return sum(self._seconds.values())
