"""`POST /v1/fetch` and `POST /v1/check`."""

from aiohttp import web

from gateway.doors.problems import label
from gateway.doors.rest.api import caller_of
from gateway.doors.rest.openapi import described
from gateway.fetch.service import FetchService
from gateway.fetch.shapes import Allowed, CheckRequest, Fetched, FetchRequest, parse
from gateway.model.call import Door
from gateway.model.message import Headers
from gateway.model.outcome import OK
from gateway.services import Services

FETCHER = web.AppKey("fetcher", FetchService)
_SENT_AT_ONCE = 64 * 1024


def mount(app: web.Application, services: Services) -> None:
    fetcher = app[FETCHER] = services.fetch

    @described("fetch", body=FetchRequest, returns=Fetched)
    async def fetch(request: web.Request) -> web.Response:
        """Fetch a page as Markdown, text or HTML.

        The status is 200 only for content. Any other outcome is a problem document, with no text
        from the page.
        """
        asked = parse(FetchRequest, await request.read())
        page = await fetcher.fetch(caller_of(request), Door.FETCH, asked)
        headers = Headers({**page.labels, "Cache-Control": "no-store"})
        label(headers, OK, page.request_id)
        response = web.json_response(text=page.model_dump_json(), headers=headers)
        del page
        if (size := response.content_length or 0) > _SENT_AT_ONCE:
            # A client that does not read leaves it here, and again in the connection's buffer.
            lease = fetcher.memory.lease(caller_of(request).agent, 2 * size)
            try:
                await response.prepare(request)
                await response.write_eof()
            finally:
                lease.release()
        return response

    @described("check_url", body=CheckRequest, returns=Allowed)
    async def check(request: web.Request) -> web.Response:
        """Say whether policy and robots.txt allow an address, without requesting the page."""
        asked = parse(CheckRequest, await request.read())
        allowed = await fetcher.check(caller_of(request), Door.FETCH, asked.url)
        return web.json_response(text=allowed.model_dump_json())

    app.router.add_post("/v1/fetch", fetch)
    app.router.add_post("/v1/check", check)
