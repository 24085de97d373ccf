"""Running the rows that were asked for."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.interfaces import browser, operators, rows, traffic, watching
from benchmarks.interfaces.bench import Bench, open_bench
from benchmarks.interfaces.timing import Row, Rows, Timing, measure

GROUPS: dict[str, Callable[[Bench], Rows]] = {
    group.__name__: group
    for group in (
        *(traffic.requests, traffic.streams, rows.payments, rows.approvals, rows.reading),
        *(rows.tasks, rows.tools, rows.uploads, rows.secrets, rows.grants),
        # These come last, since they leave a spare browser and a long log.
        *(browser.sessions, browser.actions, watching.watching, operators.operating),
    )
}


@dataclass(frozen=True)
class Options:
    groups: Sequence[str] = ()
    only: str = ""
    rounds: int = 30
    seconds: float = 0.7
    package: str = "numpy"
    documents: Sequence[Path] = ()
    postgres: bool = False


def run(scratch: Path, options: Options) -> Iterator[tuple[Row, Timing]]:
    with open_bench(scratch, options.package, options.documents, options.postgres) as bench:
        pid = bench.gateway.process.pid
        for name in options.groups or GROUPS:
            for row in GROUPS[name](bench):
                if re.search(options.only, f"{row.work}: {row.way}"):
                    yield row, measure(row, pid, options.rounds, options.seconds)
                    bench.hang_up()
        assert "Traceback" not in bench.gateway.output, bench.gateway.output
