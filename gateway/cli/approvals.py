"""`doorstep approvals`."""

import json
import time
from collections.abc import Iterator
from typing import Annotated, Any
from urllib.parse import quote

import typer

from gateway.approvals import allowances, tickets
from gateway.approvals.model import State, Ticket
from gateway.approvals.notify import send
from gateway.approvals.sealing import Seal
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
    when,
)
from gateway.cli.person import person
from gateway.cli.running import operator_call
from gateway.home import Home
from gateway.instances import running
from gateway.model.outcome import OperatorError
from gateway.policy.schema.values import parse_duration

app = typer.Typer(help="The inbox: decisions that wait for a person.", no_args_is_help=True)
Id = Annotated[str, typer.Argument(metavar="ID")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Shown to the agent.")]
_LISTED_BODY = 64 * 1024
_LISTED_CLOSED = 200


@app.command("list")
def list_tickets(
    everything: Annotated[bool, typer.Option("--all", help="Recently closed ones too.")] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """List the tickets that wait, oldest first."""
    located = locate(home)
    with reading(located, store) as conn:
        now = time.time()
        found = tickets.pending(conn, now)
        found += tickets.closed(conn, now, _LISTED_CLOSED) if everything else []
        rows = [each.for_operator() for each in reversed(found)]
        for row, ticket in zip(rows, reversed(found), strict=True):
            if as_json and ticket.details.get("size", 0) <= _LISTED_BODY:
                row["view"] = Seal(located).view(conn, ticket)
    if not as_json:
        rows = [{**row, "wants_to": row["summary"]} for row in rows]
    columns = ["id", *["state"] * everything, "agent", "wants_to", "url", "expires_at"]
    show(rows, columns, as_json, "Nothing is waiting.")


@app.command("show")
def show_ticket(
    ticket_id: Id, as_json: JsonOption = False, home: HomeOption = None, store: StoreOption = None
) -> None:
    """Show all that a ticket asks for, with a request's body."""
    located = locate(home)
    with reading(located, store) as conn:
        ticket = tickets.require(conn, ticket_id, time.time())
        view = Seal(located).view(conn, ticket)
    if as_json:
        print(json.dumps(ticket.for_operator() | {"view": view}, indent=1))
    else:
        print("\n".join(map(plain, _lines(ticket, view or {}))))


def _lines(ticket: Ticket, view: dict[str, Any]) -> Iterator[str]:
    yield f"{ticket.agent} wants to {ticket.summary}"
    facts = {
        "state": f"{ticket.state}, by {ticket.decided_by}" if ticket.decided_by else ticket.state,
        "reason": ticket.reason,
        "expires": when(ticket.expires_at),
        "for": ticket.person,
        "stated task": ticket.intent,
        "grants": " > ".join(ticket.grants),
        "request": f"{ticket.method} {view.get('address', ticket.url)}".strip(),
        **{k: v for k, v in ticket.details.items() if isinstance(v, str) and k != "rule_id"},
    }
    yield from (f"  {name.replace('_', ' ')}: {value}" for name, value in facts.items() if value)
    body = view.get("fields") or [{"value": view["text"]}] if view.get("size") else []
    title = f"Body ({view.get('format')}, {view.get('size', 0):,} bytes)"
    sections = {"Query": view.get("query"), "Headers": view.get("headers"), title: body}
    for heading, rows in sections.items():
        if rows:
            yield heading
        for row in rows or ():
            yield from _field(row)
    yield from (f"Warning: {warning}" for warning in view.get("warnings", ()))
    masks = (row for rows in (*sections.values(), view.get("masked")) for row in rows or ())
    if ticket.state is State.PENDING and any("number" in row for row in masks):
        yield f"To read a masked value: doorstep approvals reveal {ticket.id} NUMBER"


def _field(row: dict[str, Any]) -> Iterator[str]:
    text = "\n".join(row[key] for key in ("about", "value") if key in row)
    text += f"[{row['number']}]" if "number" in row else ""
    # Marked and indented, so that no line of a value passes for a field or a heading.
    if "name" in row and "\n" not in text:
        yield f"  {row['name']}: {text}"
    else:
        yield from [f"  {row['name']}:"] if "name" in row else ()
        yield from (f"    | {line.expandtabs(4)}" for line in text.split("\n"))


@app.command()
def reveal(
    ticket_id: Id,
    number: Annotated[int, typer.Argument(metavar="NUMBER", help="As `show` has it, in brackets.")],
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Show one masked value of a waiting ticket. The audit record notes who looked."""
    located = locate(home)
    with changing(located, store) as conn:
        found = Seal(located).reveal(conn, ticket_id, number, person(), time.time())
    print("\n".join(map(plain, _field(found))))


@app.command()
def approve(
    ticket_id: Id,
    reason: Reason = None,
    allow_for: Annotated[
        str | None,
        typer.Option(
            "--allow-for",
            metavar="TIME",
            help="Also let this agent past the request's rule for a time, such as 15m.",
        ),
    ] = None,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Approve a ticket, for one use."""
    try:
        seconds = None if allow_for is None else parse_duration(allow_for)
    except ValueError as error:
        raise OperatorError(f"--allow-for: {error}.") from None
    ticket = _decide(locate(home), store, ticket_id, "approve", reason, seconds)
    print(f"Approved: {ticket['agent']} may {ticket['summary']}.")
    if seconds:
        until, covers = when(ticket["decided_at"] + seconds), ticket["details"]["covers"]
        print(f"Until {until}, {ticket['principal']} is not asked about {covers}.")


@app.command()
def deny(
    ticket_id: Id, reason: Reason = None, home: HomeOption = None, store: StoreOption = None
) -> None:
    """Deny a ticket."""
    ticket = _decide(locate(home), store, ticket_id, "deny", reason, None)
    print(f"Denied: {ticket['agent']} may not {ticket['summary']}.")


def _decide(
    home: Home,
    store: str | None,
    ticket_id: str,
    verb: str,
    reason: str | None,
    seconds: float | None,
) -> Any:
    try:
        policy = load_policy(home)
    except OperatorError:
        if not (gateways := running(home)):
            raise
        # The files have a fault, so only the gateway knows the policy in force.
        path = f"/api/approvals/{quote(ticket_id, safe='')}/{verb}"
        said = {"reason": reason, "allow_for": seconds}
        return operator_call(home, gateways[0], "POST", path, said)
    terms = (person(), reason, policy.settings.approvals)
    with changing(home, store) as conn:
        if seconds is None:
            ticket = tickets.decide(conn, ticket_id, verb == "approve", *terms, time.time())
        else:
            ticket = allowances.allow(conn, ticket_id, seconds, *terms, policy.digest, time.time())
    return ticket.for_operator()


@app.command("allowed")
def list_allowed(
    as_json: JsonOption = False, home: HomeOption = None, store: StoreOption = None
) -> None:
    """List the rules that are allowed for a time."""
    found = locate(home)
    with reading(found, store) as conn:
        rows = allowances.in_force(conn, load_policy(found).digest, time.time())
    show(
        rows,
        ["id", "principal", "covers", "rule", "allowed_by", "expires_at"],
        as_json,
        "No rule is allowed.",
    )


@app.command()
def revoke(ticket_id: Id, home: HomeOption = None, store: StoreOption = None) -> None:
    """Take back an approval that has not been used, or a rule allowed for a time."""
    with changing(locate(home), store) as conn:
        allowances.revoke(conn, ticket_id, person(), time.time())
    print("Revoked.")


@app.command("test-notify")
def try_notifications(home: HomeOption = None) -> None:
    """Send a test message to each address in approvals.notify."""
    addresses = load_policy(locate(home)).settings.approvals.notify
    if not addresses:
        raise OperatorError("The policy has no approvals.notify.")
    failed = 0
    for index, address in enumerate(addresses):
        try:
            send(address, "Doorstep: a test", "Notifications from Doorstep reach you.")
            print(f"approvals.notify[{index}]: sent")
        except OperatorError as error:
            failed += 1
            print(f"approvals.notify[{index}]: {error}")
    raise typer.Exit(bool(failed))
