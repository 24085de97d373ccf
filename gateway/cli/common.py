"""What commands share: their options and their output."""

import json
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.home import Home
from gateway.model.outcome import OperatorError

if TYPE_CHECKING:
    from gateway.policy.policy import Policy

HomeOption = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The home; also DOORSTEP_HOME.", show_default=False),
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="URL",
        envvar="DOORSTEP_STORE",
        help="A postgresql:// address, in place of the home's SQLite file.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AgentOption = Annotated[str, typer.Option("--agent", metavar="NAME", help="The agent to act as.")]


def locate(home: Path | None) -> Home:
    return Home.locate(home).prepare()


def load_policy(home: Home) -> "Policy":
    """The policy in force. Whether its secrets can be found is for the gateway to say."""
    from gateway.cli.in_force import policy_in_force

    return policy_in_force(home)


def seconds(option: str, text: str) -> float:
    from gateway.policy.schema.values import parse_duration

    try:
        return parse_duration(text)
    except ValueError as error:
        raise OperatorError(f"{option}: {error}.") from None


def say(text: str) -> None:
    print(f"doorstep: {plain(text)}", file=sys.stderr)


def plain(value: object) -> str:
    """Text that cannot steer a terminal."""
    if value is None:
        return ""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value))


def when(at: float | None) -> str:
    return "" if at is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(at))


def show(
    rows: Sequence[Mapping[str, Any]],
    columns: Sequence[str],
    as_json: bool,
    empty: str = "Nothing to list.",
) -> None:
    """Print all of `rows` as JSON, or their `columns` as a table. `*_at` columns are times."""
    if as_json:
        print(json.dumps(list(rows), indent=1, default=str))
        return
    if not rows:
        print(empty)
        return
    table = [[name.removesuffix("_at").replace("_", " ").upper() for name in columns]]
    table += [[_cell(name, row.get(name)) for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:  # never wrapped or cut, so that ids can be copied and piped
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cell(name: str, value: Any) -> str:
    if name.endswith("_at") and isinstance(value, int | float):
        return when(value)
    if isinstance(value, bool):
        return "yes" if value else "no"
    return plain(", ".join(map(str, value)) if isinstance(value, list | tuple) else value)
