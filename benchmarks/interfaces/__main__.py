"""Time each feature through each interface, with a real gateway on loopback."""

import argparse
import tempfile
from pathlib import Path

from benchmarks.interfaces.run import GROUPS, Options, run

_COLUMNS = ("Work", "Way", "Median, ms", "Gateway's CPU, ms", "MB/s", "First, ms", "Rounds")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.interfaces", description=__doc__)
    add = parser.add_argument
    add("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}; by default all")
    add("--only", default="", metavar="REGEX", help="only rows whose 'work: way' has a match")
    add("--rounds", type=int, default=Options.rounds, help="the most for a row")
    add("--seconds", type=float, default=Options.seconds, help="end a row then, after 3 rounds")
    add("--package", default=Options.package, help="the installed package to make archives of")
    add("--documents", type=Path, nargs="+", default=(), metavar="FILE", help="more to fetch")
    add("--postgres", action="store_true", help="keep the store in a PostgreSQL of its own")
    options = Options(**vars(parser.parse_args()))
    if unknown := set(options.groups) - set(GROUPS):
        parser.error(f"there is no group {', '.join(unknown)}")
    _print(*_COLUMNS)
    _print(*["---"] * len(_COLUMNS))
    with tempfile.TemporaryDirectory() as scratch:
        for row, took in run(Path(scratch), options):
            median, cpu, first = (f"{s * 1000:.1f}" for s in (took.median, took.cpu, took.first))
            speed = f"{row.size / took.median / 1e6:.1f}" if row.size else ""
            _print(row.work, row.way, median, "" if row.direct else cpu, speed, first, took.rounds)


def _print(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
