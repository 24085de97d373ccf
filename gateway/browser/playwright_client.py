"""Playwright for the gateway's own use: started on first use, and a client of the relay."""

import asyncio
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from gateway.browser.cdp.relay import CdpClient
from gateway.browser.errors import browser_gone
from gateway.browser.session import Session
from gateway.browser.tabs import browser_error
from gateway.net.ports import server_log
from gateway.util.tasks import Tasks

if TYPE_CHECKING:
    from playwright.async_api import Browser, Playwright


class PlaywrightClient:
    """The one Playwright process, which drives sessions for actions, fetch and hand-overs."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._playwright: Playwright | None = None
        self._runner: web.ServerRunner | None = None
        self._starting = asyncio.Lock()
        self._expected: dict[str, tuple[Session, bool]] = {}  # by a secret path, good once

    async def connect(
        self, session: Session, artifacts: Path | None = None, *, only_new_tabs: bool = False
    ) -> "Browser":
        """A new connection; `contexts[0]` has the session's cookies. A restart or stop ends it.

        Close it when done: while it is open, Playwright dismisses dialogs that nobody listens for.
        What it evaluates runs in an isolated world, and so does an init script (`cdp/worlds.py`).
        Never use its `request` or `route.fetch`, which would not pass through the pipeline.
        Playwright waits for each tab that it sees and leaves a world there, unless `only_new_tabs`.
        """
        async with self._starting:
            playwright = self._playwright or await self._tasks.shielded(self._start())
        assert self._runner
        path = f"/{secrets.token_urlsafe(32)}"
        self._expected[path], chromium = (session, only_new_tabs), session.chromium
        try:
            return await playwright.chromium.connect_over_cdp(
                f"ws://127.0.0.1:{self._runner.addresses[0][1]}{path}",
                timeout=chromium.settings.start_timeout * 1000,
                artifacts_dir=artifacts,
                is_local=True,  # so that Chromium reads an upload itself, whatever its size
            )
        except Exception as error:
            if isinstance(error, browser_error()):
                chromium.check_memory()
            elif self._playwright is playwright:  # its process has died; the next use replaces it
                self._playwright = None
            raise browser_gone() from error
        finally:
            self._expected.pop(path, None)

    async def _start(self) -> "Playwright":
        await asyncio.to_thread(__import__, "playwright.async_api")
        from playwright.async_api import async_playwright

        if not self._runner:
            self._runner = web.ServerRunner(
                web.Server(self._serve, access_log=None, logger=server_log)
            )
            await self._runner.setup()
            await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self._playwright = await async_playwright().start()
        return self._playwright

    async def _serve(self, request: web.BaseRequest) -> web.StreamResponse:
        if not (expected := self._expected.pop(request.path, None)):
            return web.Response(status=404)
        session, only_new_tabs = expected
        client = CdpClient(
            session.chromium, session.touch, local=False, own=True, only_new_tabs=only_new_tabs
        )
        return await session.serve(request, client)

    async def stop(self) -> None:
        if self._playwright:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._playwright.stop(), 5)
        if self._runner:
            await self._runner.cleanup()
