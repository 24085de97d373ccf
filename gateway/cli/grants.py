"""`doorstep grants`."""

import json
import sys
import time
from typing import Annotated, Any

import sqlalchemy as sa
import typer

from gateway.auth import agents
from gateway.auth.grants import records
from gateway.cli import grant_options as option
from gateway.cli.common import (
    HomeOption,
    JsonOption,
    StoreOption,
    changing,
    load_policy,
    locate,
    plain,
    reading,
    show,
)
from gateway.cli.format_log import summary
from gateway.cli.person import person as operator
from gateway.model.caller import Caller
from gateway.model.outcome import OperatorError

app = typer.Typer(help="Authority for one task.", no_args_is_help=True)
_COLUMNS = "id parent agent state expires_at hosts methods spent requests intent"


@app.command()
def create(
    allow: option.Allow = None,
    method: option.Method = None,
    budget: option.Budget = None,
    requests: option.Requests = None,
    ttl: option.Ttl = None,
    intent: option.Intent = None,
    person: option.Person = None,
    session: option.Session = None,
    agent: Annotated[
        str | None, typer.Option(metavar="NAME", help="The agent whose rules apply too.")
    ] = None,
    parent: Annotated[
        str | None, typer.Option(metavar="ID", help="Make it a child of this grant.")
    ] = None,
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Make a grant and print its token, which is shown this once."""
    from gateway.auth.grants.tokens import GrantKey
    from gateway.cli.environment import check_agent

    terms = option.terms_from(allow, method, budget, requests, ttl, intent, person, session)
    if parent is not None and (agent or person):
        raise OperatorError("A child has its parent's agent and person; leave those options out.")
    found = locate(home)
    policy, key = load_policy(found), GrantKey(found)
    with changing(found, store) as conn:
        if parent is None:
            above, terms = (
                Caller(agents.DEFAULT if agent is None else agent),
                option.for_the_operator(terms),
            )
            check_agent(conn, policy, above.agent)
        else:
            above = _holder(conn, parent)
        made = records.create(conn, above, terms, policy.settings.grants, time.time(), operator())
    shown, token = records.terms_of(made), key.sign(made.grants[-1])
    if as_json:
        print(json.dumps(shown | {"token": token}))
    else:
        told = summary({"event": "grant.created", "data": shown})
        print(f"Made {plain(told)}.\nIts token is not shown again:", file=sys.stderr)
        print(token)


@app.command("list")
def list_grants(
    ended: Annotated[bool, typer.Option("--all", help="Expired and revoked ones too.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """List live grants, with what each has used."""
    with reading(locate(home), store) as conn:
        now = time.time()
        rows = records.listing(conn, sa.true() if ended else records.live(now), now)
    show(rows if as_json else list(map(_cells, rows)), _COLUMNS.split(), as_json, "No grants.")


@app.command()
def revoke(
    grant: Annotated[str, typer.Argument(metavar="ID")],
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """End a grant and its descendants, with their connections and browser sessions."""
    with changing(locate(home), store) as conn:
        grant = _holder(conn, grant).grants[-1].id
        ended = records.revoke(conn, records.within(grant), operator(), time.time())
    print(f"Revoked {', '.join(ended)}." if ended else f"{grant} had already ended.")


def _holder(conn: sa.Connection, grant_id: str) -> Caller:
    if found := records.holder(conn, grant_id.strip()):
        return found
    raise OperatorError("No grant has that id. `doorstep grants list --all` shows them.")


def _cells(row: dict[str, Any]) -> dict[str, Any]:
    used = row["requests_used"]
    return row | {
        "hosts": row["hosts"] or "any",
        "methods": row["methods"] or "any",
        "spent": f"{row['spent']} of {row['budget'].removeprefix('USD ')}",
        "requests": None if used is None else f"{used} of {row['requests']}",
    }
