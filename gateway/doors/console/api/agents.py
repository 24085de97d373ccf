"""Agents, and the switch that pauses one or all."""

import sqlalchemy as sa
from aiohttp import web

from gateway.approvals.text import visible
from gateway.auth import agents
from gateway.doors.console.replies import Rejected
from gateway.observe.search import Filter, search
from gateway.services import Services


def _listing(conn: sa.Connection, declared: set[str]) -> dict[str, object]:
    paused = agents.paused(conn)
    rows = agents.overview(conn, declared)
    for row in rows:
        last = search(conn, Filter(agent=row["name"]), 1)
        row["tokens"] = len(row["tokens"])
        row["paused"] = row["name"] in paused
        row["last_request_at"] = last[0]["at"] if last else None
    return {"all_paused": agents.EVERYONE in paused, "agents": rows}


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    async def listing(request: web.Request) -> web.Response:
        return web.json_response(await rt.store.read(_listing, set(rt.settings.agents)))

    async def switch(request: web.Request) -> web.Response:
        name = request.match_info.get("name", agents.EVERYONE)
        if name not in {agents.EVERYONE, *rt.settings.agents, *await rt.store.read(agents.names)}:
            raise Rejected(404, "unknown_agent", f"There is no agent {visible(name[:64])}.")
        await rt.store.write(agents.set_paused, name, request.match_info["verb"] == "pause")
        await rt.changes.sync()
        return await listing(request)

    app.router.add_get("/api/agents", listing)
    app.router.add_post("/api/agents/{verb:pause|resume}", switch)
    app.router.add_post("/api/agents/{name}/{verb:pause|resume}", switch)
