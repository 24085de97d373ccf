"""Loading the style sheets that a page links. Each request is a call down the chain.

A sheet carries no cookie and none of the page's path, so all of a site's pages share it in the
cache. `Sec-Fetch-Dest` keeps it from being paid for, and `Sec-Fetch-Site` keeps secrets at home.
"""

import asyncio
import io
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from gateway.auth.runs import loopback_addresses
from gateway.fetch.bodies import REDIRECTS, read_body, unusable
from gateway.fetch.extract.document import Sheet, Sheets, media_type
from gateway.fetch.extract.media import START, imports
from gateway.model.call import Call
from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shares import Lease
from gateway.model.target import Target
from gateway.model.trace import Trace
from gateway.net.codings import ACCEPTED
from gateway.pipeline.runner import Pipeline
from gateway.policy.schema.fetch import Fetch
from gateway.util.clock import steady
from gateway.util.ttl_cache import TTLCache

_MOST = 64  # requests for one page
_DEEPEST = 5  # imports and redirects on the way to one sheet
_AT_ONCE = 6
_LARGEST, _IN_ALL = 4 * 1024 * 1024, 8 * 1024 * 1024
_SECONDS = 4  # for one request, and none starts later than this after the first
_REMEMBERED = 300  # seconds
_PASSING = (Outcome.ERROR, Outcome.NOT_FOUND)


class FailedSheets:
    """What sites lately refused or failed to send, so that each of their pages does not ask."""

    def __init__(self) -> None:
        self._outcomes: TTLCache[int, Outcome] = TTLCache(20_000)

    def note(self, call: Call, refusal: Refusal) -> None:
        failed = refusal.source == "site" or refusal.reason == "fetch_timeout"
        failed &= refusal.outcome is not Outcome.RATE_LIMITED  # a hold says for how long
        if failed or call.decision.false_asset:  # a page came, whoever then withheld it
            self._outcomes.put(_key(call), refusal.outcome, now := steady(), now + _REMEMBERED)

    def bars(self, call: Call, *, fresh: bool) -> bool:
        outcome = self._outcomes.get(_key(call), steady())
        return outcome is not None and not (fresh and outcome in _PASSING)


def _key(call: Call) -> int:
    """With the page's origin, or a stranger's page could spoil a sheet for its own site."""
    return hash((call.caller.principal, call.headers.get("Referer"), call.target.url))


@dataclass(eq=False)
class SheetLoader:
    """Loads one page's sheets and what they import, as far as its bounds allow."""

    page: Call
    pipeline: Pipeline
    limits: Fetch
    failed: FailedSheets
    memory: Lease
    fresh: bool
    seconds: float  # that the fetch can spare

    def __post_init__(self) -> None:
        self.size = 0  # bytes, which `memory` holds
        self._sheets: Sheets = {}
        self._asked: set[str] = set()
        self._requests = 0
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._group = asyncio.TaskGroup()
        self._each = min(_SECONDS, self.seconds / 2)
        self._last_start = steady() + self._each
        largest = min(_LARGEST, self.limits.max_size)
        self.limits = self.limits.model_copy(update={"max_size": largest})

    async def load(self, addresses: list[str]) -> Sheets:
        """Those that could be read."""
        async with self._group:
            self._start(addresses, [])
        return self._sheets

    def _start(self, addresses: list[str], via: list[Target]) -> None:
        for address in addresses:
            if address not in self._asked and len(self._asked) < _MOST:
                self._asked.add(address)
                self._group.create_task(self._follow(address, via))

    async def _follow(self, address: str, via: list[Target]) -> None:
        """`via` are the sheets and redirects that led from the page to `address`."""
        with suppress(Refusal, ConnectionError):
            async with self._slots:
                step: Sheet | Target = Target.parse(address)
                while isinstance(step, Target):
                    call, via = self._new_call(step, via), [*via, step]
                    if not self._may_send(call, len(via)):
                        return
                    step = await self._request(call)
            self._sheets[address] = step
            self._start(step.imports, via)

    def _new_call(self, target: Target, via: list[Target]) -> Call:
        page, headers = self.page.target, Headers()
        headers.update({"Accept": "text/css,*/*;q=0.1", "Accept-Encoding": ACCEPTED})
        relation = "cross-site"
        # What a third origin names is not sent in the page's name, nor with the page's secrets.
        if all(each.origin in (page.origin, target.origin) for each in via):
            headers["Referer"] = f"{page.origin}/"
            if (target.scheme, target.site) == (page.scheme, page.site):
                relation = "same-origin" if target.origin == page.origin else "same-site"
        headers["Sec-Fetch-Site"] = relation
        headers.update({"Sec-Fetch-Mode": "no-cors", "Sec-Fetch-Dest": "style"})
        if self.fresh:
            headers["Cache-Control"] = "no-cache"
        request = Request.of("GET", target, headers)
        call = Call(self.page.caller, self.page.door, request, trace=Trace(self.page.trace))
        call.decision.style_sheet = True
        return call

    def _may_send(self, call: Call, depth: int) -> bool:
        page, target = self.page.target, call.target
        # As in browsers, a page reaches nothing less secure or more private than itself.
        if (page.scheme, target.scheme) == ("https", "http"):
            return False
        if loopback_addresses(target.host) and not loopback_addresses(page.host):
            return False
        if depth > _DEEPEST or self._requests >= _MOST or steady() > self._last_start:
            return False
        return not self.failed.bars(call, fresh=self.fresh)

    async def _request(self, call: Call) -> Sheet | Target:
        self._requests += 1
        ends = asyncio.get_running_loop().time() + self._each
        try:
            async with self.pipeline.open(call, _until(ends)) as reply, _until(ends):
                return await self._read(call.target, reply)
        except Refusal as refusal:
            self.failed.note(call, refusal)
            raise

    async def _read(self, target: Target, reply: Reply) -> Sheet | Target:
        if reply.verdict.outcome is not Outcome.OK:
            raise Refusal.by_site(reply.verdict, reply.status)
        if reply.status in REDIRECTS and (location := reply.headers.get("Location")):
            return target.follow(location)
        content_type = reply.headers.get("Content-Type", "")
        if not 200 <= reply.status < 300 or media_type(content_type) != "text/css":
            raise unusable("unsupported_type", "The reply is not a style sheet.", reply.status)
        body, held, kept = io.BytesIO(), 0, 0

        def hold(size: int) -> None:
            nonlocal held
            self._require_room(body.tell())  # not `size`, which counts the decoder's windows
            self.memory.take(size)
            held += size

        try:
            await read_body(reply, self.limits, False, hold, body, any_type=True)
            css = body.getvalue()
            named = imports(css[:START].decode(errors="replace"), target.url)
            self._require_room((sheet := Sheet(content_type, named, css)).size)
            kept = sheet.size
        finally:
            self.memory.overdraw(kept - held)  # gives back the decoder's windows, or all
            self.size += kept
        return sheet

    def _require_room(self, size: int) -> None:
        if self.size + size > _IN_ALL:
            raise Refusal(Outcome.ERROR, "too_large", "The page has too much CSS.", status=502)


@asynccontextmanager
async def _until(when: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout_at(when):
            yield
    except TimeoutError:
        detail = "The style sheet took too long, so its page was read without it."
        raise Refusal(Outcome.ERROR, "fetch_timeout", detail, status=504) from None
