"""Putting the runtime and the agents' API together."""

from aiohttp import web

from gateway.app.policy_trail import PolicyTrail
from gateway.doors import mcp
from gateway.doors.rest import approvals, cdp, fetch, grants, openapi, sessions
from gateway.doors.rest.api import api_app
from gateway.home import Home
from gateway.model.replica import Replica
from gateway.net.ca import Authority
from gateway.net.upstream import Upstream
from gateway.policy.source import PolicySource
from gateway.runtime import Runtime
from gateway.services import Services
from gateway.store.changes import Changes
from gateway.store.database import Store


def runtime_of(
    home: Home, policy: PolicySource, store: Store, replica: Replica | None = None
) -> Runtime:
    upstream = Upstream(lambda: policy.current.settings)
    rt = Runtime(
        home, policy, store, Changes(store), Authority(home), upstream, replica or Replica()
    )
    network = rt.settings.network

    def on_policy() -> None:
        nonlocal network
        if network != (network := rt.settings.network):
            upstream.reset()

    async def watch_policy() -> None:
        rt.tasks.spawn(policy.watch())

    policy.listeners.append(on_policy)
    rt.on_start.append(watch_policy)
    rt.on_sync.append(policy.refresh)
    PolicyTrail(rt)
    rt.every(5, upstream.sweep)
    return rt


def agents_app(services: Services) -> web.Application:
    app = api_app(services)
    for door in (fetch, approvals, grants, sessions, cdp, mcp, openapi):
        door.mount(app, services)
    return app
