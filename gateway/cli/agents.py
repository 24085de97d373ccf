"""`doorstep agents`."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gateway.auth import agents
from gateway.cli.common import (
    HomeOption,
    JsonOption,
    StoreOption,
    changing,
    load_policy,
    locate,
    reading,
    show,
)
from gateway.cli.person import person
from gateway.model.outcome import OperatorError

app = typer.Typer(help="Agents, their tokens and the pause switch.", no_args_is_help=True)
Name = Annotated[str, typer.Argument(metavar="NAME")]
Someone = Annotated[str | None, typer.Argument(metavar="[NAME]", show_default=False)]
Everyone = Annotated[bool, typer.Option("--all", help="Every agent.")]


@app.command("list")
def list_agents(
    as_json: JsonOption = False, home: HomeOption = None, store: StoreOption = None
) -> None:
    """List agents and the ids of their live tokens."""
    found = locate(home)
    with reading(found, store) as conn:
        rows = agents.overview(conn, set(load_policy(found).settings.agents))
    if not as_json:
        rows = [
            row
            | {
                "token": token.get("id"),
                "for": token.get("label"),
                "created_at": token.get("created_at"),
            }
            for row in rows
            for token in row["tokens"] or [{}]
        ]
    show(rows, ["name", "paused", "token", "for", "created_at"], as_json)


@app.command()
def add(
    name: Name,
    label: Annotated[str, typer.Option(help="What the token is for.")] = "agents add",
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Make an agent, or give one another token. The token is shown this once."""
    from gateway.net.ca import Authority

    found = locate(home)
    Authority(found)  # the token's client needs its certificate, perhaps before a gateway has run
    with changing(found, store) as conn:
        minted = agents.mint(conn, name, label)
    if as_json:
        print(json.dumps(vars(minted)))
    else:
        print(f"Token {minted.id} for {name}. It is not shown again:", file=sys.stderr)
        print(minted.token)


@app.command()
def revoke(
    which: Annotated[str, typer.Argument(metavar="NAME|TOKEN_ID")],
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Revoke one token, or all of an agent's tokens and grants, and end their open connections."""
    with changing(locate(home), store) as conn:
        count = agents.revoke(conn, which, person())
        if not count and which not in agents.names(conn):
            raise OperatorError("No live token has that id or agent. See `doorstep agents list`.")
    print(f"Revoked {count} token{'s' * (count != 1)}.")


@app.command()
def pause(
    name: Someone = None,
    everyone: Everyone = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Refuse an agent's requests, and cut those in progress, until it is resumed."""
    _switch(name, everyone, True, home, store)


@app.command()
def resume(
    name: Someone = None,
    everyone: Everyone = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Undo a pause."""
    _switch(name, everyone, False, home, store)


def _switch(
    name: str | None, everyone: bool, paused: bool, home: Path | None, store: str | None
) -> None:
    if bool(name) == everyone:
        raise OperatorError("Give either an agent's name or --all.")
    found = locate(home)
    with changing(found, store) as conn:
        if (
            name
            and name not in agents.names(conn)
            and name not in load_policy(found).settings.agents
        ):
            raise OperatorError(f"There is no agent {name!r}. See `doorstep agents list`.")
        agents.set_paused(conn, name or agents.EVERYONE, paused)
        still = sorted(agents.paused(conn))
    shown = ["all agents" if each == agents.EVERYONE else each for each in still]
    print(f"Paused: {', '.join(shown)}." if shown else "No agent is paused.")
