"""The agents' API: every operation, and the doors that offer them."""

from aiohttp import web

from gateway.doors import mcp, peers
from gateway.doors.rest import cdp, openapi, routes
from gateway.doors.rest.api import AgentGuard
from gateway.operations import actions, approvals, fetch, grants, handover, session_files, sessions
from gateway.operations.declaration import Operations
from gateway.services import Services


def agents_app(s: Services) -> web.Application:
    operations = Operations()
    fetch.declare(operations, s.fetch)
    approvals.declare(operations, s.inbox, s.handovers, s.callers, s.policy)
    grants.declare(operations, s.grants, s.callers, s.store, s.changes, s.clock)
    sessions.declare(operations, s.pool, s.store, s.clock)
    session_files.declare(operations, s.pool, s.home, s.policy, s.clock)
    actions.declare(operations, s.pool, s.actions)
    handover.declare(operations, s.pool, s.handovers)
    openapi.declare(operations)

    app = AgentGuard(
        s.callers, s.policy, s.replica, s.body_budget, s.fetch.memory, s.pipeline.refused
    ).application()
    app.middlewares.append(peers.forwarding(s.replica, s.policy))
    routes.mount(app, operations)
    mcp.mount(app, operations, s.tasks)
    cdp.mount(app, s.pool, s.callers, s.changes, s.policy)
    if s.store.shared:
        peers.mount_controls(app, s.controls)
    return app
