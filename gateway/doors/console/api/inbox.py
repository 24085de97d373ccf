"""Reading and deciding tickets."""

from functools import cache
from typing import Annotated, Any

import sqlalchemy as sa
from aiohttp import web
from pydantic import ConfigDict, Field

from gateway.approvals import allowances, tickets
from gateway.approvals.model import Ticket, TicketKind
from gateway.approvals.sealing import Seal
from gateway.doors.console.replies import OPERATOR, Rejected, body_of, query_of
from gateway.home import Home
from gateway.model.money import Budget, Money
from gateway.model.shape import Described
from gateway.model.target import Target
from gateway.payments import budgets
from gateway.policy.policy import Policy
from gateway.policy.schema.values import Duration
from gateway.services import Services


class Listing(Described):
    model_config = ConfigDict(extra="forbid")

    closed: Annotated[int, Field(ge=0, le=1000)] = 20


class Decision(Described):
    model_config = ConfigDict(extra="forbid")

    reason: str | None = None
    allow_for: Duration | None = None


class Reveal(Described):
    model_config = ConfigDict(extra="forbid")

    number: int


def _limits(ticket: Ticket, policy: Policy) -> list[budgets.Limit]:
    """The budgets that a payment would count against, as the policy has them now."""
    rules = policy.rules(ticket.agent, ticket.method, Target.parse(ticket.url))
    rolling: list[tuple[budgets.Scope, str, Budget | None]] = [
        ("overall", "", policy.settings.payments.budget),
        ("agent", ticket.agent, policy.agent(ticket.agent).budget),
        ("site", ticket.site, rules.budget),
    ]
    grants = (each for each in ticket.details.get("budgets", ()) if each["scope"] == "grant")
    return [
        *(budgets.Limit(scope, name, it.amount, it.per) for scope, name, it in rolling if it),
        *(budgets.Limit("grant", each["name"], Money(each["limit_micros"])) for each in grants),
    ]


def _inbox(conn: sa.Connection, policy: Policy, closed: int, now: float) -> dict[str, Any]:
    @cache
    def standing(limit: budgets.Limit) -> dict[str, Any]:
        return budgets.standing(conn, limit, now).for_operator()

    def waiting(ticket: Ticket) -> dict[str, Any]:
        if ticket.kind is not TicketKind.PAYMENT:
            return ticket.for_operator()
        return ticket.for_operator() | {"budgets": list(map(standing, _limits(ticket, policy)))}

    return {
        "pending": [waiting(ticket) for ticket in tickets.pending(conn, now)[::-1]],
        "closed": [ticket.for_operator() for ticket in tickets.closed(conn, now, closed)],
        "allowances": allowances.in_force(conn, policy.digest, now),
    }


def _one(conn: sa.Connection, home: Home, ticket_id: str, now: float) -> dict[str, Any]:
    ticket = tickets.require(conn, ticket_id, now)
    return ticket.for_operator() | {"view": Seal(home).view(conn, ticket)}


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    async def listing(request: web.Request) -> web.Response:
        closed = query_of(request, Listing).closed
        inbox = await rt.store.read(_inbox, rt.policy.current, closed, rt.clock.now())
        return web.json_response(inbox | {"max_allow": rt.settings.approvals.max_allow})

    async def show(request: web.Request) -> web.Response:
        found = await rt.store.read(_one, rt.home, request.match_info["id"], rt.clock.now())
        return web.json_response(found)

    async def reveal(request: web.Request) -> web.Response:
        asked = (request.match_info["id"], (await body_of(request, Reveal)).number)
        found = await rt.store.write(
            Seal(rt.home).reveal, *asked, request[OPERATOR], rt.clock.now()
        )
        return web.json_response(found)

    async def decide(request: web.Request) -> web.Response:
        said = await body_of(request, Decision)
        ticket_id, approve = request.match_info["id"], request.match_info["verb"] == "approve"
        terms = (request[OPERATOR], said.reason, rt.settings.approvals)
        if said.allow_for is None:
            ticket = await rt.store.write(
                tickets.decide, ticket_id, approve, *terms, rt.clock.now()
            )
        elif approve:
            policy = rt.policy.current.digest
            ticket = await rt.store.write(
                allowances.allow, ticket_id, said.allow_for, *terms, policy, rt.clock.now()
            )
        else:
            raise Rejected(400, "bad_request", "allow_for goes with approve, not with deny.")
        await rt.changes.sync()
        await services.handovers.confirm(ticket)
        return web.json_response(ticket.for_operator())

    async def revoke(request: web.Request) -> web.Response:
        ticket_id = request.match_info["id"]
        await rt.store.write(allowances.revoke, ticket_id, request[OPERATOR], rt.clock.now())
        await rt.changes.sync()
        return await show(request)

    app.router.add_get("/api/approvals", listing)
    app.router.add_get("/api/approvals/{id}", show)
    app.router.add_post("/api/approvals/{id}/{verb:approve|deny}", decide)
    app.router.add_post("/api/approvals/{id}/reveal", reveal)
    app.router.add_post("/api/approvals/{id}/revoke", revoke)
