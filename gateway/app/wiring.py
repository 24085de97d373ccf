"""Putting the runtime and the agents' API together."""

from aiohttp import web

from gateway.doors import mcp
from gateway.doors.rest import approvals, cdp, fetch, grants, openapi, sessions
from gateway.doors.rest.api import api_app
from gateway.services import Services


def agents_app(services: Services) -> web.Application:
    app = api_app(services)
    for door in (fetch, approvals, grants, sessions, cdp, mcp, openapi):
        door.mount(app, services)
    return app
