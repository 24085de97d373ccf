"""`/v1/grants`: an agent hands part of its authority to a sub-agent, and takes it back."""

from typing import Literal

import sqlalchemy as sa
from aiohttp import web
from pydantic import BaseModel

from gateway.auth.grants import records
from gateway.auth.grants.terms import Terms
from gateway.doors.rest.api import caller_of
from gateway.doors.rest.openapi import described
from gateway.fetch.shapes import parse
from gateway.model.caller import Caller
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shape import Described
from gateway.services import Services


class _Terms(Described):
    id: str
    parent: str | None
    agent: str
    person: str | None
    intent: str | None
    hosts: list[str] | None
    """Null where only the policy limits them."""
    methods: list[str] | None
    budget: str
    requests: int | None
    sessions: list[str]
    expires_at: float


class NewGrant(_Terms):
    token: str
    """Works wherever the caller's token does. It is shown this once."""


class GrantInfo(_Terms):
    state: Literal["live", "expired", "revoked"]
    spent: str
    """By this grant and its descendants."""
    requests_used: int | None
    """Null unless it has a quota of its own."""
    created_at: float


class GrantList(Described):
    own: GrantInfo | None
    """The grant that the caller holds; null for an agent's token."""
    grants: list[GrantInfo]
    """Its live descendants, oldest first."""


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    def reply(body: BaseModel) -> web.Response:
        return web.json_response(body.model_dump(), headers={"Cache-Control": "no-store"})

    @described("create_grant", body=Terms, returns=NewGrant)
    async def create(request: web.Request) -> web.Response:
        """Make a grant for a sub-agent. It can only be narrower than the caller's authority."""
        caller, terms = caller_of(request), parse(Terms, await request.read())
        services.callers.check(caller)
        made, token = await services.grants.delegate(caller, terms)
        return reply(NewGrant(**records.terms_of(made), token=token))

    @described("list_grants", returns=GrantList)
    async def list_all(request: web.Request) -> web.Response:
        """The caller's own grant, and the live grants made from it or from the caller's token."""
        caller, now = caller_of(request), rt.clock.now()
        rows = await rt.store.read(
            records.listing, records.held_by(caller) & records.live(now), now
        )
        found = {row["id"]: GrantInfo(**row) for row in rows}
        own = found.pop(caller.grants[-1].id, None) if caller.grants else None
        return reply(GrantList(own=own, grants=list(found.values())))

    @described("revoke_grant", status=204)
    async def revoke(request: web.Request) -> web.Response:
        """End one of the caller's descendants, with its own, their connections and sessions."""
        await rt.store.write(_revoke, caller_of(request), request.match_info["id"], rt.clock.now())
        await rt.changes.sync()
        return web.Response(status=204)

    app.router.add_post("/v1/grants", create)
    app.router.add_get("/v1/grants", list_all)
    app.router.add_delete("/v1/grants/{id}", revoke)


def _revoke(conn: sa.Connection, caller: Caller, grant_id: str, now: float) -> None:
    found = records.holder(conn, grant_id)
    depth = len(caller.grants)
    if (
        not found
        or (found.agent, found.token_id) != (caller.agent, caller.token_id)
        or found.grant_ids[:-1][:depth] != caller.grant_ids
    ):
        detail = "No grant with that id was made from your token."
        note = "GET /v1/grants lists those that you can revoke."
        raise Refusal(Outcome.NOT_FOUND, "no_such_grant", detail, note=note)
    records.revoke(conn, records.within(grant_id), caller.principal, now)
