"""What every page shows, and catching up with a command."""

from aiohttp import web

from gateway import __version__
from gateway.auth import agents
from gateway.doors.console.replies import OPERATOR
from gateway.services import Services


def mount(app: web.Application, services: Services) -> None:
    rt = services.rt

    async def status(request: web.Request) -> web.Response:
        paused = await rt.store.read(agents.paused)
        return web.json_response(
            {
                "version": __version__,
                "now": rt.clock.now(),
                "operator": request[OPERATOR],
                "pending": len(services.inbox.pending),
                "all_paused": agents.EVERYONE in paused,
                "paused": sorted(paused - {agents.EVERYONE}),
                "mode": rt.settings.mode,
                "policy_error": rt.policy.error and services.secrets.redact(rt.policy.error),
            }
        )

    async def sync(request: web.Request) -> web.Response:
        await rt.sync()
        return web.json_response({"synced": True})

    app.router.add_get("/api/status", status)
    app.router.add_post("/api/sync", sync)
