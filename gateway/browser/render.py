"""Rendering a page for fetch, in a tab that lasts for that one page."""

import asyncio
import base64
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gateway.browser.errors import browser_gone
from gateway.browser.pool import Pool
from gateway.browser.scripts import page_script
from gateway.browser.session import Session
from gateway.browser.tabs import DocumentHead, DocumentLog, TabMonitor, browser_error, not_loaded
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.target import Target
from gateway.policy.source import PolicySource
from gateway.util.tasks import Tasks

if TYPE_CHECKING:
    from playwright.async_api import Browser, CDPSession, Dialog, Page

_QUIET = 0.6
_SCROLLS = 3
_PAGES = ("text/html", "application/xhtml+xml")
DRAWING = "image/svg+xml"  # a page where it is the whole tab, and a picture in a frame
_HELD = [
    {"resourceType": "Document", "requestStage": "Response"},
    *({"resourceType": textless} for textless in ("Image", "Media", "Font")),
]


@dataclass(frozen=True)
class Rendered:
    """A page as it stood once its scripts had run."""

    request_id: str  # of the last navigation
    signals: dict[str, str]
    reply: Reply  # its status, headers, `paid` and verdict; the body is spent
    target: Target  # where the page ended up
    html: str
    body: bytes | None = None  # in place of `html`, for a reply that is not a page


class Renderer:
    """Loads one page in a browser, for fetch."""

    def __init__(self, policy: PolicySource, tasks: Tasks, pool: Pool) -> None:
        self._policy, self._tasks, self._pool = policy, tasks, pool

    async def render(
        self,
        caller: Caller,
        target: Target,
        *,
        session: str | None,
        seconds: float,
        limit: int,
        fragment: str = "",
    ) -> Rendered:
        """Load `target` in an existing session, or a throw-away one. Raises a Refusal."""
        pool, deadline = self._pool, asyncio.get_running_loop().time() + seconds
        load, documents = _Load(limit, fragment), DocumentLog()
        async with pool.existing(caller, session) if session else pool.throwaway(caller) as held:
            with held.observed(documents.note):
                await self._run(held, load, target, deadline)
                assert load.arrival
                call = await documents.wait(load.arrival.request_id)
        if call and call.decision.refusal:
            raise call.decision.refusal
        arrival, signals = load.arrival, call.decision.signals if call else {}
        reached = call.target if call else Target.parse(arrival.url)
        html, body = load.html, load.body
        if held.typed.values:
            html = await asyncio.to_thread(held.typed.hide, html)
            body = body and await asyncio.to_thread(held.typed.hide_bytes, body)
        return Rendered(arrival.request_id, signals, arrival.reply(), reached, html, body)

    async def _run(self, session: Session, load: "_Load", target: Target, deadline: float) -> None:
        chromium = session.chromium
        browser = await self._pool.playwright.connect(session, only_new_tabs=True)
        try:
            session.record.check_unlocked()  # a hand-over may have begun meanwhile
            async with asyncio.timeout_at(deadline):
                await load.run(browser, target, self._policy.settings.browser.settle, deadline)
        except TimeoutError:
            detail = "The page did not render within fetch.timeout."
            raise Refusal(Outcome.ERROR, "render_timeout", detail, status=504) from None
        except browser_error() as error:
            session.record.check_unlocked()
            raise not_loaded(str(error)) if browser.is_connected() else browser_gone() from None
        finally:
            # Inside the hold, so that none of the page's requests has a later driver's authority.
            await self._tasks.shielded(load.close(browser))
            chromium.check_memory()


async def _scroll_through(watch: TabMonitor, seconds: float) -> None:
    """Bring in what loads on scrolling. A feed has no end, so it is followed only a few times."""
    clock = asyncio.get_running_loop().time
    deadline = clock() + seconds
    with suppress(browser_error()):  # it has gone to another document
        for turn in range(_SCROLLS + 1):
            left = deadline - clock() if turn < _SCROLLS else 0
            if not await watch.page.evaluate(page_script("scroll"), left * 700):
                return
            await watch.settle(max(0, deadline - clock()), _QUIET / 2)


class _Load:
    """Each document is held at its head, so a wall's scripts never run and a file is not saved."""

    def __init__(self, limit: int, fragment: str) -> None:
        self.arrival: DocumentHead | None = None
        self.html = ""
        self.body: bytes | None = None
        self._limit, self._fragment = limit, fragment
        self._pages: list[Page] = []
        self._frame = ""
        self._ended = asyncio.Event()  # at a document that is not to be shown
        self._over = False

    async def run(self, browser: "Browser", target: Target, settle: float, deadline: float) -> None:
        context = browser.contexts[0]
        context.on("dialog", self._dialog)
        self._own(page := await context.new_page())
        watch, cdp = TabMonitor(page), await context.new_cdp_session(page)
        cdp.on("Fetch.requestPaused", lambda event: self._held(cdp, event))
        self._frame = (await cdp.send("Page.getFrameTree"))["frameTree"]["frame"]["id"]
        # What a cache or a service worker answers, the policy has not seen.
        await cdp.send("Network.enable")
        await cdp.send("Network.setCacheDisabled", {"cacheDisabled": True})
        await cdp.send("Network.setBypassServiceWorker", {"bypass": True})
        await cdp.send("Fetch.enable", {"patterns": _HELD})

        async def show() -> None:
            address = f"{target.url}#{self._fragment}" if self._fragment else target.url
            await page.goto(address, wait_until="commit", timeout=0)
            left = deadline - asyncio.get_running_loop().time()
            await watch.settle(min(settle, left * 0.7), _QUIET)
            left = deadline - asyncio.get_running_loop().time()
            await _scroll_through(watch, min(settle, left * 0.5))
            if page.url.startswith("chrome-error:"):
                raise not_loaded(watch.failure)
            self.html = await watch.html(self._limit, as_seen=True)

        showing, ended = asyncio.create_task(show()), asyncio.create_task(self._ended.wait())
        try:
            await asyncio.wait((showing, ended), return_when=asyncio.FIRST_COMPLETED)
        finally:
            showing.cancel()
            ended.cancel()
            await asyncio.gather(showing, ended, return_exceptions=True)
        if self._ended.is_set():
            self.html = ""
        else:
            showing.result()
        if self._over or len(self.html.encode(errors="replace")) > self._limit:
            detail = f"The page is over the {self._limit:,} bytes of fetch.max_size."
            raise Refusal(Outcome.ERROR, "too_large", detail)
        if not self.arrival:
            raise not_loaded(watch.failure)

    async def close(self, browser: "Browser") -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(10):
                while self._pages:
                    with suppress(browser_error()):
                        await self._pages.pop().close()
        await browser.close()

    def _own(self, page: "Page") -> None:
        self._pages.append(page)
        page.on("popup", self._own)

    async def _dialog(self, dialog: "Dialog") -> None:
        if dialog.page in self._pages:  # any other is the agent's to answer
            with suppress(browser_error()):
                await dialog.dismiss()

    async def _held(self, cdp: "CDPSession", event: dict[str, Any]) -> None:
        held = {"requestId": event["requestId"]}
        with suppress(browser_error()):  # the tab has closed
            wanted = event["resourceType"] == "Document" and not self._ended.is_set()
            if wanted and await self._shown(cdp, event):
                await cdp.send("Fetch.continueRequest", held)
            else:
                await cdp.send("Fetch.failRequest", held | {"errorReason": "Aborted"})

    async def _shown(self, cdp: "CDPSession", event: dict[str, Any]) -> bool:
        status = event.get("responseStatusCode", 0)
        headers = Headers(
            (each["name"], each["value"]) for each in event.get("responseHeaders", ())
        )
        if not status or (300 <= status < 400 and "Location" in headers):
            return True
        arrival = DocumentHead(event["request"]["url"], status, headers)
        in_frame = event["frameId"] != self._frame
        kinds = _PAGES if in_frame else (*_PAGES, DRAWING)
        is_page = headers.get("Content-Type", _PAGES[0]).lower().startswith(kinds)
        is_page &= not headers.get("Content-Disposition", "").lower().startswith("attachment")
        is_wall = arrival.verdict.outcome is Outcome.WALL
        if in_frame or (self.arrival and status in (204, 205)):
            return is_page and not is_wall
        self.arrival = arrival
        if is_page and not is_wall and status < 400 and status not in (204, 205):
            return True
        if not is_wall and status < 400:
            with suppress(browser_error()):  # its record says why it was cut short
                await self._read(cdp, event["requestId"])
        self._ended.set()
        return False

    async def _read(self, cdp: "CDPSession", request: str) -> None:
        taken = await cdp.send("Fetch.takeResponseBodyAsStream", {"requestId": request})
        body, piece = bytearray(), {"eof": False}
        while not piece["eof"] and not self._over:
            piece = await cdp.send("IO.read", {"handle": taken["stream"], "size": 2**20})
            data = str(piece["data"])
            body += base64.b64decode(data) if piece.get("base64Encoded") else data.encode()
            self._over = len(body) > self._limit
        self.body = bytes(body)
