"""What machines ask the operator's port: health, readiness and metrics."""

from aiohttp import web
from prometheus_client.exposition import choose_encoder

from gateway.runtime import Runtime


def mount(app: web.Application, rt: Runtime) -> None:
    async def health(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(request: web.Request) -> web.Response:
        if rt.draining.is_set():
            return web.Response(status=503, text="not ready: the gateway is shutting down\n")
        if rt.store.lost:
            return web.Response(status=503, text="not ready: the database is lost or damaged\n")
        if not rt.changes.reachable:
            return web.Response(status=503, text="not ready: the database cannot be reached\n")
        return web.Response(text="ready\n")

    async def metrics(request: web.Request) -> web.Response:
        encode, content_type = choose_encoder(request.headers.get("Accept", ""))
        return web.Response(
            body=encode(rt.metrics.registry), headers={"Content-Type": content_type}
        )

    app.router.add_get("/healthz", health)
    app.router.add_get("/readyz", ready)
    app.router.add_get("/metrics", metrics)
