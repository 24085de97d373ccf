"""Following one tab: how its document arrived, when its scripts have finished, what it holds."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from gateway.browser.cdp.worlds import in_pages_world
from gateway.browser.counters import Counters
from gateway.browser.scripts import page_script
from gateway.model.body import nothing
from gateway.model.call import Call
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal, Verdict, verdict_of_status
from gateway.model.rules import Kind
from gateway.util.ttl_cache import TTLCache

if TYPE_CHECKING:
    from playwright.async_api import Frame, Page, Request, Response

T = TypeVar("T")
_STEP = 0.1
_FOLLOWS = 0.2  # a timer that is set this soon after a change may be the next step of it
_FOLLOW_TIME = 3
_FRAMES, _FRAME_TIME = 8, 0.5  # with more frames, or a slower one, a page is not known to be idle
_SLOW_REQUEST = 5  # after this many seconds, a request behind a page with text is a long poll
_POLLED = 3  # an address that has answered this often is being polled
_LITTLE_TEXT = 200
_REMEMBERED = 256
_BRINGS_CONTENT = ("document", "script", "xhr", "fetch", "stylesheet")
_ACTIVITY = """async (times) => window[Symbol.for("doorstep.activity")]?.(...times)"""
_SAMPLE = """async (times) => {
  const activity = await window[Symbol.for("doorstep.activity")]?.(...times);
  const hosts = [...document.querySelectorAll("*")].filter((each) => each.shadowRoot);
  const top = document.body ?? document.documentElement;  // a drawing has no body
  const parts = [top, ...hosts.flatMap((host) => [...host.shadowRoot.children])];
  const shown = parts.filter((part) => part?.checkVisibility());
  const length = shown.reduce((sum, part) => sum + (part.innerText ?? part.textContent).length, 0);
  // XML has no root while it waits for its XSLT.
  const loading = top ? document.readyState === "loading" : document.readyState !== "complete";
  return [performance.timeOrigin, loading, length, activity];
}"""


def browser_error() -> type[Exception]:
    """Playwright's error, for `except`. Its text can quote a page, or what was typed."""
    from playwright.async_api import Error

    return Error


async def until(event: asyncio.Event, work: Coroutine[Any, Any, T]) -> T | None:
    """The result of `work`, or None if `event` is set first, which cancels it."""
    working, waiting = asyncio.create_task(work), asyncio.create_task(event.wait())
    try:
        await asyncio.wait((working, waiting), return_when=asyncio.FIRST_COMPLETED)
        return working.result() if working.done() else None
    finally:
        working.cancel()
        waiting.cancel()


@dataclass(frozen=True)
class DocumentHead:
    """The head of the reply that a tab's document came in."""

    url: str
    status: int
    headers: Headers

    @property
    def request_id(self) -> str:
        return self.headers.get("Doorstep-Request-Id", "")

    @property
    def verdict(self) -> Verdict:
        with suppress(KeyError, ValueError):  # a tunnelled host's reply has no label
            outcome = Outcome(self.headers["Doorstep-Outcome"])
            reason, vendor = (self.headers.get(f"Doorstep-{name}") for name in ("Reason", "Vendor"))
            return Verdict(outcome, (reason or "")[:80], vendor and vendor[:80])
        return verdict_of_status(self.status)

    def reply(self) -> Reply:
        wait = self.headers.get("Doorstep-Retry-After", "")
        labels = {"Doorstep-Retry-After": wait} if wait.isdecimal() else {}
        return Reply(self.status, "", self.headers, nothing, self.verdict, labels=labels)


class DocumentLog:
    """The latest documents that a session has finished loading, by request id."""

    def __init__(self) -> None:
        self._calls: TTLCache[str, Call] = TTLCache(_REMEMBERED)
        self._noted = asyncio.Event()

    def note(self, call: Call) -> None:
        document = call.decision.navigation or "Upgrade-Insecure-Requests" in call.headers
        if document and call.kind is not Kind.ASSET:
            self._calls.put(call.id, call, 0, math.inf)
            self._noted.set()

    def get(self, request_id: str) -> Call | None:
        return self._calls.get(request_id, 0)

    async def wait(self, request_id: str) -> Call | None:
        """A reply is recorded once it has ended, which may be just after the browser showed it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while request_id and not self.get(request_id):
                    self._noted.clear()
                    await self._noted.wait()
        return self.get(request_id)


def not_loaded(error: str) -> Refusal:
    """For a navigation that ended inside the browser. Only Chromium's code for it is kept."""
    code = error.partition("net::")[2].split(maxsplit=1)[:1]
    cause = f" ({code[0][:60]})" if code else ""
    return Refusal(Outcome.ERROR, "not_loaded", f"The browser could not load the page{cause}.")


@dataclass(frozen=True)
class _PutOff:
    awaited: bool = False  # a timer that the action set is about to fire
    mutated: bool = False  # the document has changed since the action began
    calm: float = 0  # seconds before anything can happen


class TabMonitor:
    """Tracks a tab's requests, to tell when its page has settled."""

    def __init__(self, page: "Page", on_arrival: Callable[[], None] = lambda: None) -> None:
        self.page, self._on_arrival = page, on_arrival
        self.arrival: DocumentHead | None = None
        self.failure = ""  # Chromium's error for the last navigation
        self._pending: dict[Request, float] = {}
        self._answered: Counter[str] = Counter()
        self._open: set[Request] = set()  # of any kind
        self._stirred = False  # one has begun or ended since the last look
        self._since = 0.0  # when the last action began, as the page tells the time
        self._followed = self._socket = False
        page.on("websocket", self._connected)
        page.on("request", self._began)
        page.on("response", self.responded)
        page.on("requestfinished", self._ended)
        page.on("requestfailed", self._ended)

    async def follow(self) -> None:
        """From now on, know of the work that its scripts put off."""
        if not self._followed:
            self._followed, script = True, page_script("activity")
            with suppress(browser_error(), TimeoutError):  # it hangs, or has a dialog open
                async with asyncio.timeout(_FOLLOW_TIME):
                    await self.page.add_init_script(in_pages_world(f"({page_script('timers')})()"))
                    await self.page.add_init_script(f"({script})(false)")
                    await self.page.evaluate(script, True)

    def expect(self) -> None:
        """Count what the page asks for from now on as new, not as more of its polling."""
        self._pending = {each: at for each, at in self._pending.items() if self._is_main(each)}
        self._answered.clear()
        self._since = time.time()

    async def settle(
        self, seconds: float, quiet: float, meanwhile: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Wait until the text has stood still for `quiet` and none is on its way, or `seconds`.

        Many pages never stop calling home, so an idle network is not waited for. A navigation
        under way is, however long it takes: the caller bounds that. A page that is followed is
        done as soon as nothing is left that could change it, and not before its new timers are.
        `meanwhile` is called once if a page that has changed is held only for such a timer.
        """
        last, since = None, time.monotonic()
        deadline, changed, held = since + seconds, time.time(), 0.0
        pause = 0 if self._followed else _STEP
        while not self.page.is_closed():
            sample, work = None, _PutOff()
            self._stirred = False
            with suppress(browser_error(), TypeError, ValueError, LookupError):  # between documents
                sample, work = await self._sample(changed + _FOLLOWS)
            now = time.monotonic()
            if self._navigating():
                deadline = now + seconds
            elif now >= deadline:
                return
            sparse = not sample or sample[2] < _LITTLE_TEXT
            spell = quiet * 4 if sparse else quiet  # a timer may yet fill it
            if work.calm > spell and not work.awaited and self._silent():
                return
            if not sample or sample != last or sample[1] or self._loading(now, sparse):
                last, since, changed = sample, now, time.time()
            elif work.awaited:
                held = now
                if meanwhile and work.mutated and now - since >= _STEP:
                    await meanwhile()
                    meanwhile = None
            elif now - since >= spell and now - held >= _STEP:
                return
            # The first looks follow quickly, since most pages are done by then.
            await asyncio.sleep(pause)
            pause = min(pause + 0.02, _STEP)

    async def _sample(self, until: float) -> tuple[tuple[object, object, int], _PutOff]:
        """The state of the text, and of the work that the page and its frames have put off."""
        times = [int(self._since * 1000), until * 1000]

        async def inside(frame: "Frame") -> Any:
            with suppress(browser_error(), TimeoutError):
                return await asyncio.wait_for(frame.evaluate(_ACTIVITY, times), _FRAME_TIME)

        frames = self.page.frames[1:] if self._followed else []
        (began, loading, length, own), *others = await asyncio.gather(
            self.page.evaluate(_SAMPLE, times), *map(inside, frames[:_FRAMES])
        )
        known = [each for each in (own, *others) if each]
        calm = min(float(each["next"]) for each in known) if len(known) > len(frames) else 0
        awaited, mutated = (any(each[key] for each in known) for key in ("awaited", "mutated"))
        return (began, loading, int(length)), _PutOff(awaited, mutated, calm / 1000)

    def _silent(self) -> bool:
        """Whether nothing can come from outside the page's own thread."""
        refreshes = self.arrival and "Refresh" in self.arrival.headers
        listens = self._open or self._socket or self.page.workers
        return not (self._stirred or listens or refreshes)

    def _connected(self, _: object) -> None:
        self._socket = True

    async def html(self, limit: int, *, as_seen: bool = False) -> str:
        """At most one character more than `limit`. `as_seen` puts computed styles for its own."""
        while True:
            if as_seen:
                with suppress(browser_error()):
                    await Counters().tell(self.page.main_frame)
            try:
                html = await self.page.evaluate(page_script("flatten"), [limit, as_seen])
                return str(html)[: limit + 1]
            except browser_error() as error:
                if "context was destroyed" not in str(error):
                    raise

    def responded(self, response: "Response") -> None:
        # The browser stays where it is for a redirect's head, a 204 and a download.
        attached = response.headers.get("content-disposition", "").lower().startswith("attachment")
        stays = attached or response.status in (204, 205, 301, 302, 303, 307, 308)
        if self._is_main(response.request):
            self._pending.pop(response.request, None)
            if not stays:
                self._open, self._socket = {response.request}, False
                self._on_arrival()
                self.arrival = DocumentHead(
                    response.url, response.status, Headers(response.headers)
                )
        elif response.request.resource_type == "stylesheet":
            is_css = response.headers.get("content-type", "").lower().startswith("text/css")
            # XSLT replaces the document that asked for it, so Chromium never tells of its end.
            if not is_css:
                self._ended(response.request)

    def delivered(self, request: "Request") -> None:
        """The gateway has sent all of its reply. Chromium may never end one that is not read."""
        if request.resource_type == "fetch" and request in self._pending:
            self._ended(request)
            self._open.add(request)  # the page may yet read it

    def _is_main(self, request: "Request") -> bool:
        with suppress(browser_error()):  # a pop-up's first request has no frame yet
            return request.is_navigation_request() and not request.frame.parent_frame
        return True

    def _began(self, request: "Request") -> None:
        self._stirred = True
        if len(self._open) < _REMEMBERED:
            self._open.add(request)
        if self._is_main(request):
            self._pending.clear()
            self._answered.clear()
            self.failure = ""
        if request.resource_type in _BRINGS_CONTENT and len(self._pending) < _REMEMBERED:
            self._pending[request] = time.monotonic()

    def _ended(self, request: "Request") -> None:
        self._stirred = True
        self._open.discard(request)
        if self._pending.pop(request, None) and len(self._answered) < _REMEMBERED:
            self._answered[_endpoint(request)] += 1
        if request.failure and self._is_main(request):
            self.failure = request.failure

    def _navigating(self) -> bool:
        return any(map(self._is_main, self._pending))

    def _loading(self, now: float, sparse: bool) -> bool:
        return self._navigating() or any(
            (sparse or now - began < _SLOW_REQUEST)
            and (self._answered[_endpoint(request)] < _POLLED)
            for request, began in self._pending.items()
        )


def _endpoint(request: "Request") -> str:
    return request.url.partition("?")[0][:500]
