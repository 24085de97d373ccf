"""Running the rows that were asked for."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.interfaces.bench import open_bench
from benchmarks.interfaces.rows import GROUPS
from benchmarks.interfaces.timing import Row, Timing, measure


@dataclass(frozen=True)
class Options:
    groups: Sequence[str] = ()
    only: str = ""
    rounds: int = 30
    seconds: float = 0.7
    package: str = "numpy"
    documents: Sequence[Path] = ()


def run(scratch: Path, options: Options) -> Iterator[tuple[Row, Timing]]:
    with open_bench(scratch, options.package, options.documents) as bench:
        pid = bench.gateway.process.pid
        for name in options.groups or GROUPS:
            for row in GROUPS[name](bench):
                if re.search(options.only, f"{row.work}: {row.way}"):
                    yield row, measure(row, pid, options.rounds, options.seconds)
                    bench.hang_up()
        assert "Traceback" not in bench.gateway.output, bench.gateway.output
