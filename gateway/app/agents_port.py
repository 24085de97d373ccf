"""The agents' API: every operation, and the doors that offer them."""

from aiohttp import web

from gateway.app.wiring import Parts
from gateway.doors import a2a, mcp, peers
from gateway.doors.rest import cdp, openapi, routes
from gateway.doors.rest.api import AgentGuard
from gateway.fetch.held import HeldReader
from gateway.operations import (
    access,
    actions,
    approvals,
    fetch,
    grants,
    handover,
    questions,
    session_files,
    session_text,
    sessions,
    site,
)
from gateway.operations import peers as directory
from gateway.operations.declaration import Operations


def operations_of(g: Parts) -> Operations:
    operations = Operations()
    fetch.declare(operations, g.fetch)
    site.declare(operations, g.fetch)
    approvals.declare(operations, g.inbox, g.handovers, g.callers, g.policy)
    access.declare(operations, g.access, g.pipeline)
    questions.declare(operations, g.questions)
    grants.declare(operations, g.grants, g.callers, g.store, g.changes, g.clock)
    sessions.declare(operations, g.pool, g.restarts, g.store, g.clock)
    folders = session_files.Folders(g.pool, g.home, g.clock)
    session_files.declare(operations, g.pool, folders, g.policy)
    actions.declare(operations, g.pool, g.actions)
    reader = HeldReader(g.policy, g.fetch.reader.pool, g.fetch.memory, g.secrets.vault)
    session_text.declare(operations, g.pool, g.actions, folders, reader)
    handover.declare(operations, g.pool, g.handovers)
    directory.declare(operations, g.finder, g.callers)
    openapi.declare(operations)
    return operations


def agents_app(g: Parts, public_url: str) -> web.Application:
    operations = operations_of(g)
    app = AgentGuard(
        g.callers, g.policy, g.replica, g.body_budget, g.fetch.memory, g.pipeline.refused
    ).application()
    app.middlewares.append(peers.forwarding(g.replica, g.policy))
    routes.mount(app, operations)
    mcp.mount(app, operations, g.tasks)
    shared = g.home, g.store, g.clock, g.tasks, g.keys, g.inbox, g.pool, g.replica
    a2a.mount(app, a2a.Needs(operations, *shared, public_url))
    cdp.mount(app, g.pool, g.restarts, g.callers, g.changes, g.policy)
    if g.store.shared:
        peers.mount_controls(app, g.controls)
    return app
