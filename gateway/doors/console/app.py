"""The operator's port: the console, its API, metrics and health."""

from aiohttp import web

from gateway.doors.console import explain, pages, probes
from gateway.doors.console.api import (
    agents,
    inbox,
    policy,
    sessions,
    sites,
    spending,
    status,
    traffic,
)
from gateway.doors.console.guard import HEADERS, Guard
from gateway.doors.console.replies import problems
from gateway.services import Services


def operator_app(services: Services) -> web.Application:
    guard = Guard(services.rt)
    app = web.Application(middlewares=[problems, guard.admit])
    app.on_response_prepare.append(_secure)
    probes.mount(app, services.rt)
    pages.mount(app, services.rt, guard)
    for part in (status, policy, inbox, sessions, traffic, sites, spending, agents, explain):
        part.mount(app, services)
    return app


async def _secure(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
