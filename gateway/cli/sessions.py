"""`doorstep sessions`."""

import time
from typing import Annotated

import typer

from gateway.browser import records
from gateway.browser.profile import Profile
from gateway.cli.common import (
    HomeOption,
    JsonOption,
    StoreOption,
    changing,
    locate,
    plain,
    reading,
    show,
)
from gateway.model.outcome import OperatorError

app = typer.Typer(help="Browser sessions.", no_args_is_help=True)
OneAgent = Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only this agent's.")]
_COLUMNS = ["id", "name", "agent", "grant", "state", "outcome", "url", "used_at"]


@app.command("list")
def list_sessions(
    agent: OneAgent = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """List sessions, and how the last navigation of each ended."""
    with reading(locate(home), store) as conn:
        found = [record for record in records.every(conn) if agent in (None, record.agent)]
    rows = [record.status(time.time()) for record in found]
    if not as_json:
        rows = [row | (row["page"] or {}) for row in rows]
    show(rows, _COLUMNS, as_json, "There are no sessions.")


@app.command()
def delete(
    which: Annotated[str, typer.Argument(metavar="ID|NAME")],
    agent: OneAgent = None,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Delete a session with its cookies, storage and files, and stop its browser."""
    found = locate(home)
    with changing(found, store) as conn:
        if not (chosen := records.only(conn, which, agent)):
            raise OperatorError("No session has that id or name. See `doorstep sessions list`.")
        records.delete(conn, found, chosen.id)
    Profile(found, chosen.id).sweep()
    print(f"Deleted {chosen.id} ({plain(chosen.name)}).")
