"""Spending against budgets, and the ledger."""

from typing import Annotated, Any

import sqlalchemy as sa
from aiohttp import web
from pydantic import ConfigDict, Field, StrictBool

from gateway.doors.console.replies import OPERATOR, body_of, query_of
from gateway.model.shape import Described
from gateway.payments import budgets, ledger
from gateway.payments.model import State
from gateway.policy.policy import Policy
from gateway.services import Services


class Query(Described):
    model_config = ConfigDict(extra="forbid")

    limit: Annotated[int, Field(ge=1, le=1000)] = 50


class Word(Described):
    model_config = ConfigDict(extra="forbid")

    paid: StrictBool
    note: str | None = None


def _spending(conn: sa.Connection, policy: Policy, limit: int, now: float) -> dict[str, Any]:
    unknown = ledger.listing(conn, state=State.UNKNOWN, limit=limit)
    return {
        "budgets": [each.for_operator() for each in budgets.standings(conn, policy, now)],
        "unknown": [each.for_operator() for each in unknown],
        "payments": [each.for_operator() for each in ledger.listing(conn, limit=limit)],
    }


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    async def spending(request: web.Request) -> web.Response:
        limit = query_of(request, Query).limit
        found = await rt.store.read(_spending, rt.policy.current, limit, rt.clock.now())
        return web.json_response(found)

    async def resolve(request: web.Request) -> web.Response:
        word, payment_id = await body_of(request, Word), request.match_info["id"]
        payment = await rt.store.write(
            ledger.resolve, payment_id, word.paid, request[OPERATOR], word.note, rt.clock.now()
        )
        return web.json_response(payment.for_operator())

    app.router.add_get("/api/spending", spending)
    app.router.add_post("/api/payments/{id}/resolve", resolve)
