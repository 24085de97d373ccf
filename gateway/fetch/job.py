"""One fetch, from its first address to its text.

Every hop is its own call, so it is judged afresh and recorded. A page is read and judged
inside its call, so the record says what the agent was told. A fetch pays at most once.
"""

import asyncio
import io
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from aiohttp import CookieJar
from multidict import CIMultiDict
from yarl import URL

from gateway.fetch.bodies import REDIRECTS, read_body, unusable
from gateway.fetch.excerpt import focus_of
from gateway.fetch.extract.document import Document, Focus, Sheets
from gateway.fetch.extract.forwarding import refresh_address
from gateway.fetch.extract.links import absolute, is_route
from gateway.fetch.pages import FetchedPage, Hop
from gateway.fetch.reading import DocumentReader, raw_document, version_of
from gateway.fetch.shapes import FetchRequest
from gateway.fetch.sheets import SheetLoader
from gateway.model.call import Call, Door, Stored
from gateway.model.caller import Caller
from gateway.model.message import TIME_LEFT, Reply, Request
from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.shares import Lease
from gateway.model.stored_response import StoredResponse
from gateway.model.target import Target
from gateway.net.codings import ACCEPTED
from gateway.payments.paid_replies import PageAddress, PaidReplies
from gateway.pipeline.runner import Pipeline
from gateway.policy.schema.fetch import Fetch

_ACCEPT_HTML = "text/html, application/xhtml+xml;q=0.9, */*;q=0.5"
_ACCEPT_MARKDOWN = "text/markdown, text/html;q=0.9, application/xhtml+xml;q=0.8, */*;q=0.5"
_UNSTATED_WAIT = 60
_TEXT_RATIO = 3  # text is held for a moment, and refusing it wastes a whole download
_PASSING = (Outcome.WALL, Outcome.RATE_LIMITED, Outcome.ERROR)
_TOO_SOON = ("crawl_delay", "site_rate")
_GO_ON = (
    "The address redirects to `url`, and the site's next turn is not yet. Wait `retry_after` "
    "seconds, then fetch `url` itself: the first address would use up the turn again."
)
_PART_KEPT = (
    "This was paid for, but only a part of it came. To read that part at no cost, repeat the "
    "request with `partial: true`. Without it the whole is asked for again, which never pays "
    "again without a person's approval. Tell your user."
)


@dataclass(eq=False)
class FetchJob:
    """The state of one fetch: its hops, cookies, deadline, memory and purchase."""

    caller: Caller
    door: Door
    asked: FetchRequest
    limits: Fetch
    pipeline: Pipeline
    reader: DocumentReader
    paid: PaidReplies
    memory: Lease
    any_type: ClassVar[bool] = False  # whether to take a body that fetch has no reader for

    def __post_init__(self) -> None:
        self.view = (self.asked.format, self.asked.whole_page)
        self.fragment = self.asked.url.strip().partition("#")[2]  # only a browser is told it
        self.hops: list[Hop] = []
        self.last: Call | None = None
        self.sheets: Sheets | None = None  # of the page in hand, once they are known
        self._jar = CookieJar(unsafe=True, quote_cookie=False)  # lives for these hops only
        self.bought: str | None = None  # the address that was paid for
        self._kept_until: float | None = None
        self._labels: dict[str, str] = {}
        self._deadline = asyncio.get_running_loop().time() + self.limits.timeout

    def new_call(self, target: Target) -> Call:
        plain = self.asked.format == "markdown" and self.asked.render != "always"
        accept = _ACCEPT_MARKDOWN if plain and not self.asked.whole_page else _ACCEPT_HTML
        headers = CIMultiDict({"Accept": accept, "Accept-Encoding": ACCEPTED})
        if self.asked.fresh:
            headers["Cache-Control"] = "no-cache"
        if cookies := self._jar.filter_cookies(URL(target.url, encoded=True)):
            headers["Cookie"] = "; ".join(f"{c.key}={c.coded_value}" for c in cookies.values())
        may_pay = self.caller.may_pay and not self.bought and not self.paid.full
        self.last = Call(
            replace(self.caller, may_pay=may_pay), self.door, Request.of("GET", target, headers)
        )
        return self.last

    @asynccontextmanager
    async def serving(
        self, call: Call, hop: Hop, reply: Reply, served: str
    ) -> AsyncIterator[Reply]:
        """A reply in hand is served only while policy, the token and its grants allow it."""
        call.stored = Stored(reply, hop.approved)
        call.trace.note("served", served)
        async with self.pipeline.open(call):
            hop.approved |= call.rules.access == "ask"
            yield reply

    @property
    def focus(self) -> Focus:
        return focus_of(self.asked, self.fragment, self.limits)

    @property
    def remaining(self) -> float:
        return self._deadline - asyncio.get_running_loop().time()

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout_at(self._deadline):
                yield
        except TimeoutError:
            raise Refusal(
                Outcome.ERROR,
                "fetch_timeout",
                f"The fetch took longer than {self.limits.timeout:g} s (fetch.timeout).",
                "Raise fetch.timeout.",
                status=504,
            ) from None

    def hold(self, size: int, ratio: int | None = None) -> None:
        """Count `size` bytes more against fetch.memory. What was paid for is never refused."""
        if self.bought or size < 0:
            self.memory.overdraw(size)
        else:
            self.memory.take(size, ratio)

    async def follow(self, target: Target) -> FetchedPage:
        """Fetch over plain HTTP, to the end of the redirects."""
        step: FetchedPage | Target = target
        while isinstance(step, Target):
            self.memory.release()
            self.sheets = None
            call = self.new_call(step)
            at = PageAddress(self.caller.principal, step.url, via=self.bought)
            async with AsyncExitStack() as stack:
                async with self.in_time():
                    copy = await stack.enter_async_context(self.paid.lookup(at, self.asked.partial))
                try:
                    step = await (self._reuse(call, copy) if copy else self._request(call, at))
                except Refusal as refusal:
                    if refusal.reason in _TOO_SOON and call.target is not target:
                        refusal.note = _GO_ON
                    raise
        return step

    async def _request(self, call: Call, at: PageAddress) -> FetchedPage | Target:
        async with self.pipeline.open(call, self.in_time()) as reply:
            self.hops.append(Hop(call.target, approved=call.rules.access == "ask"))
            if reply.paid:
                self._own(call, self.paid.page_expiry(), reply.labels)
            copy = await self._download(call, reply, at)
            if reply.paid or (self.bought and reply.verdict.outcome not in _PASSING):
                await self.paid.keep(at, copy)
            reply.close()  # the site's next turn need not wait for extraction
            step = await self._use(call, reply, copy)
        use = call.decision.cache
        if use and use.age is not None and isinstance(step, FetchedPage):
            step.cached, step.born = True, step.born - use.age
        return step

    async def _reuse(self, call: Call, copy: StoredResponse) -> FetchedPage | Target:
        self.hops.append(hop := Hop(call.target, copy.approved))
        async with self.serving(call, hop, copy.head(), "from an earlier purchase") as reply:
            self.memory.take(len(copy.body))  # it stays in the store, so it can be refused
            self._own(call, copy.kept_until, copy.labels)
            step = await self._use(call, reply, copy)
        return replace(step, cached=True) if isinstance(step, FetchedPage) else step

    def _own(self, call: Call, until: float | None, labels: dict[str, str]) -> None:
        if not self.bought:
            self.bought, self._kept_until, self._labels = call.target.url, until, labels
            # Time spent in getting to the purchase must not cost the purchase itself.
            self._deadline = asyncio.get_running_loop().time() + self.limits.timeout

    async def _download(self, call: Call, reply: Reply, at: PageAddress) -> StoredResponse:
        location = reply.headers.get("Location") if reply.status in REDIRECTS else None
        if not reply.paid and not 200 <= reply.status < 300:
            if reply.verdict.outcome is not Outcome.OK:
                raise self.refusal(reply, reply.verdict)
            if not location:
                detail = f"The site answered {reply.status}, with neither content nor a redirect."
                raise unusable("no_content", detail, reply.status)
        copy = StoredResponse(
            reply.status,
            reply.headers.get("Content-Type", ""),
            b"",
            location,
            cookies=reply.headers.getall("Set-Cookie", []),
            signals=call.decision.signals,
            labels={**self._labels, **reply.labels},
            approved=self.hops[-1].approved,
            kept_until=self._kept_until,
        )
        body = io.BytesIO()  # which gives its bytes without a copy
        try:
            if not location:
                async with self.in_time():
                    await read_body(
                        reply, self.limits, bool(self.bought), self.hold, body, self.any_type
                    )
        except Refusal as refusal:
            if not (self.bought and body.tell()):
                raise
            part = replace(copy, body=body.getvalue(), partial=refusal.reason)
            await self.paid.keep(at, part)
            raise replace(refusal, note=_PART_KEPT, fields={"partial": True}) from None
        return replace(copy, body=body.getvalue())

    async def _use(self, call: Call, reply: Reply, copy: StoredResponse) -> FetchedPage | Target:
        self._jar.update_cookies_from_headers(copy.cookies, URL(call.target.url, encoded=True))
        if copy.location:
            return self._next(call, copy.location, copy.status)
        document, verdict = await self.read(call, reply, copy)
        if not self.bought:
            if onward := self.forwarded(call, reply, document, verdict):
                return onward
            drawn = document.leaves or (document.scripted and is_route(self.fragment))
            if drawn and verdict.outcome is Outcome.OK:
                verdict = Verdict(Outcome.NEEDS_JS, "forwards" if document.leaves else "route")
        return await self.page(reply, copy, document, verdict)

    def forwarded(
        self, call: Call, reply: Reply, document: Document, verdict: Verdict
    ) -> Target | None:
        """Where a page with nothing else to say sends its visitors. That is a redirect."""
        if verdict.outcome not in (Outcome.OK, Outcome.NEEDS_JS) and verdict.reason != "empty":
            return None
        stated = refresh_address(reply.headers.get("Refresh", "")) if document.brief else None
        address = absolute(call.target.url, stated) if stated else document.refresh
        if not address or address.partition("#")[0] == call.target.url:
            return None
        reply.verdict = Verdict(Outcome.OK)
        return self._next(call, address, reply.status)

    async def read(
        self, call: Call, reply: Reply, copy: StoredResponse
    ) -> tuple[Document, Verdict]:
        """The text, and what the whole page turns out to be."""
        verdict = reply.verdict
        try:
            async with self.in_time():
                hold = partial(self.hold, ratio=_TEXT_RATIO)
                styled = self.limits.style_sheets and self.asked.format != "html"
                styled &= self.asked.render != "always" or bool(copy.kept_until)
                sheets = self.sheets if styled else self.sheets or {}
                document, verdict = await self.reader.read(
                    call, reply, copy, self.view, hold, self.focus, sheets
                )
                if wanted := document.wanted_sheets:
                    extract = partial(self.reader.extract, call, copy, self.view, hold, self.focus)
                    withheld = verdict.outcome is not Outcome.OK and not self._teases(verdict)
                    wanted = [] if withheld and not copy.kept_until else wanted
                    document = await self._styled(call, wanted, extract)
        except Refusal as refusal:
            if copy.kept_until:
                return await raw_document(copy, refusal.reason), verdict
            if verdict.outcome is Outcome.OK:
                raise
            return Document("", "text"), verdict
        if document.empty and verdict.outcome is Outcome.OK:
            verdict = Verdict(Outcome.NEEDS_JS if document.scripted else Outcome.ERROR, "empty")
        if document.empty and copy.kept_until:
            document = await raw_document(copy, "empty")
        return document, verdict

    async def _styled(
        self, call: Call, wanted: list[str], extract: Callable[[Sheets], Awaitable[Document]]
    ) -> Document:
        """The text as the page's style sheets leave it. They are never why it cannot be read."""
        loader = SheetLoader(
            replace(call, caller=self.caller),
            self.pipeline,
            self.limits,
            self.reader.failed_sheets,
            self.memory,
            fresh=self.asked.fresh,
            seconds=self.remaining / 2,
        )
        self.sheets = await loader.load(wanted)
        if self.sheets:
            with suppress(Refusal, TimeoutError):
                async with asyncio.timeout(self.remaining / 2):
                    return await extract(self.sheets)
            self.hold(-loader.size)
            self.sheets = {}
        return await extract({})

    def _teases(self, verdict: Verdict) -> bool:
        return verdict.outcome is Outcome.PAYWALL and self.asked.partial

    async def page(
        self, reply: Reply, copy: StoredResponse, document: Document, verdict: Verdict
    ) -> FetchedPage:
        content = verdict.outcome is Outcome.OK
        teaser = self._teases(verdict) and not copy.kept_until
        if not content and not ((copy.kept_until or teaser) and document.text.strip()):
            if verdict.outcome is Outcome.ERROR and verdict.reason == "empty":
                raise unusable("empty", "The page has no text.", copy.status)
            reply.verdict = verdict
            raise self.refusal(reply, verdict)
        reply.verdict = verdict if teaser else Verdict(Outcome.OK, evidence=verdict.evidence)
        page = FetchedPage(
            list(self.hops), copy, self.view, document, await version_of(document.text)
        )
        page.sheets = self.sheets
        page.classified = None if content else verdict.outcome.value
        return page

    def refusal(self, reply: Reply, verdict: Verdict) -> Refusal:
        refusal = Refusal.by_site(verdict, reply.status)
        if verdict.outcome is Outcome.PAYWALL and reply.status == 200 and not self.asked.partial:
            refusal.mend = (
                "`partial: true` reads the part that anyone may see, such as an abstract."
            )
        if wait := reply.labels.get(TIME_LEFT):
            refusal.retry_after = float(wait)
        elif verdict.outcome is Outcome.RATE_LIMITED:
            refusal.retry_after = _UNSTATED_WAIT
        return refusal

    def _next(self, call: Call, location: str, status: int) -> Target:
        if len(self.hops) > self.limits.max_redirects:
            raise unusable(
                "too_many_redirects",
                f"The site redirected more than {self.limits.max_redirects} times "
                "(fetch.max_redirects).",
                status,
            )
        if "#" in location:  # or else it is inherited (RFC 9110, section 10.2.2)
            self.fragment = location.strip().partition("#")[2]
        try:
            return call.target.follow(location)
        except Refusal:
            detail = "The site redirected to something that is not a plain http(s) address."
            raise unusable("bad_redirect", detail, status) from None
