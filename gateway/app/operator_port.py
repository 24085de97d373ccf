"""Putting the operator's port together: the console, its API, metrics and health."""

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
from gateway.doors.console.backend import Backend
from gateway.doors.console.guard import Guard, guarded_app
from gateway.services import Services


def operator_app(services: Services) -> web.Application:
    rt, redact = services.rt, services.secrets.redact
    backend = Backend(rt.home, rt.policy, rt.store, rt.changes, rt.clock)
    guard = Guard(backend, rt.replica)
    app = guarded_app(guard)
    probes.mount(app, backend, rt.draining, rt.metrics.registry)
    pages.mount(app, backend, guard)
    status.mount(app, backend, services.inbox, redact, rt.sync)
    policy.mount(app, backend, guard, redact)
    inbox.mount(app, backend, services.handovers)
    sessions.mount(app, backend, services.pool, services.inbox, services.controls, rt.tasks)
    traffic.mount(app, backend)
    sites.mount(app, backend, services.pacer)
    spending.mount(app, backend)
    agents.mount(app, backend)
    explain.mount(app, services)
    return app
