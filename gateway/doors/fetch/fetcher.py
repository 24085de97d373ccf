"""Fetch as its doors see it: a request in, a slice of text or a Refusal out."""

import asyncio
from dataclasses import replace

from multidict import CIMultiDict

from gateway.browser.errors import Elsewhere
from gateway.doors.fetch.desk import Desk
from gateway.doors.fetch.pages import Page
from gateway.doors.fetch.rendering import load
from gateway.doors.fetch.shapes import UNTRUSTED, Allowed, Fetched, FetchRequest, Link
from gateway.doors.fetch.trip import Trip
from gateway.model.body import nothing
from gateway.model.caller import Caller
from gateway.model.exchange import Door, Reply
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.target import Target
from gateway.reader.document import media_type
from gateway.services import Services

_MAY_FETCH = (
    "Policy and robots.txt allow this. The page was not requested, so it may still turn out to "
    "be a wall, a sign-in or for sale."
)


class Fetcher:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._desk = Desk(services)
        self.memory = self._desk.memory
        self._running: set[asyncio.Task[Fetched | Refusal]] = set()

    async def fetch(self, caller: Caller, door: Door, asked: FetchRequest) -> Fetched:
        trip = Trip(self._desk, caller, door, asked)
        work = asyncio.create_task(self._answer(trip))
        self._running.add(work)
        work.add_done_callback(self._running.discard)
        try:
            answer = await asyncio.shield(work)
        except asyncio.CancelledError:
            if not trip.bought:  # a client that leaves must not lose what it has paid for
                work.cancel()
            raise
        if isinstance(answer, Refusal):
            self._desk.fetches.labels(answer.outcome, "none").inc()
            raise self._located(answer, trip)
        via = "kept" if answer.cached else "browser" if answer.rendered else "http"
        self._desk.fetches.labels(Outcome.OK, via).inc()
        return answer

    async def check(self, caller: Caller, door: Door, url: str) -> Allowed:
        """Whether `url` may be fetched. The site is asked for its robots.txt at most."""
        services = self._services
        trip = Trip(self._desk, caller, door, FetchRequest(url=url))
        ex = trip.exchange(Target.parse(url))
        try:
            async with trip.in_time():
                await services.gate.admit(ex, services.pipeline.active)
                await services.robots.check(ex, services.pipeline.open)
            if held := services.pacer.outlook(ex).refusal:
                ex.refuse(held)
            if ex.rules.access == "ask":
                note = "Call fetch, which puts the request to a person and gives you a ticket."
                detail = "A person must approve each request to this address."
                ex.refuse(Refusal(Outcome.APPROVAL, "would_ask", detail, note=note))
        except Refusal as refusal:
            raise self._located(refusal, trip) from None
        return Allowed(url=ex.target.url, signals=ex.signals, note=_MAY_FETCH)

    async def _answer(self, trip: Trip) -> Fetched | Refusal:
        asked, kept, principal = trip.asked, self._desk.kept, trip.caller.principal
        try:
            target = Target.parse(asked.url)
            key = (principal, target.url, asked.session)
            earlier = kept.get(key) if asked.offset else None
            page = await (self._reopen(trip, earlier) if earlier else load(trip, target))
            self._services.callers.check(trip.caller)  # it may have been revoked meanwhile
            if asked.offset or len(page.document.text) > _length(trip):
                kept.put(trip.caller, asked.session, page)
            else:
                kept.forget(key)
            return _slice(trip, page)
        except Refusal as refusal:
            _drop_frames(refusal)
            return refusal
        except asyncio.CancelledError as cancelled:
            _drop_frames(cancelled)
            raise
        finally:
            trip.release()

    async def _reopen(self, trip: Trip, page: Page) -> Page:
        for hop in page.hops[:-1]:
            ex = trip.exchange(hop.target)
            with self._desk.recording(ex, "from a kept copy"):
                await self._desk.readmit(ex, hop)
        ex = trip.exchange(page.target)
        with self._desk.recording(ex, "from a kept copy"):
            await self._desk.readmit(ex, page.hops[-1])
            if page.view != trip.view:
                trip.hold(page.size)  # it may cease to be kept while it waits for a worker
                headers = CIMultiDict({"Content-Type": page.copy.content_type})
                reply = Reply(page.copy.status, "", headers, nothing)
                other = await trip.page(reply, page.copy, *await trip.read(ex, reply, page.copy))
                page = replace(other, hops=page.hops, rendered=page.rendered)
        return replace(page, cached=True)

    def _located(self, refusal: Refusal, trip: Trip) -> Refusal:
        """Name the hop that was refused, which after a redirect is not the address asked for."""
        if not (ex := trip.last) or isinstance(refusal, Elsewhere):
            return refusal
        where = {"url": ex.target.url, "request_id": ex.id}
        if ex.rules.hint:
            where["hint"] = ex.rules.hint
        if trip.bought:
            where["already_paid"] = trip.bought
        if refusal.reason == "not_payable" and self._desk.purchases.full:
            where["mend"] = "Fetch has no room to keep a purchase. Raise fetch.keep_paid_size."
        return replace(refusal, fields={**refusal.fields, **where})


def _drop_frames(error: BaseException | None) -> None:
    """A traceback's frames hold the page, in a cycle that would outlive the fetch by seconds."""
    while error:
        error.__traceback__, error = None, error.__context__


def _length(trip: Trip) -> int:
    return min(trip.asked.max_chars or trip.limits.max_chars, trip.limits.max_slice)


def _slice(trip: Trip, page: Page) -> Fetched:
    asked, document, copy = trip.asked, page.document, page.copy
    total, end = len(document.text), asked.offset + _length(trip)
    if asked.version not in (None, page.version):
        detail = "The text is no longer that `version`. Start again from offset 0, without it."
        raise bad_request("page_changed", detail, 409)
    if asked.offset >= total:
        raise bad_request("bad_offset", f"`offset` is past the end of the text, at {total}.")
    notes = [UNTRUSTED]
    if end < total:
        notes.append(
            f"This is only characters {asked.offset} to {end} of {total}. For the rest, repeat "
            f'the request with `offset: {end}` and `version: "{page.version}"`.'
        )
    if asked.offset and not page.cached and not asked.version:
        notes.append("No copy was kept, so the page was fetched anew and may have changed.")
    if copy.partial:
        notes.append(f"Only the start of the page came (`{copy.partial}`). The rest is missing.")
    if page.classified:
        notes.append(
            f"This was paid for, so it is delivered as it is, but it looks like `{page.classified}`"
            " and not like content. Check it before you rely on it."
        )
    if document.unread:
        notes.append(
            f"This was paid for but gave no text (`{document.unread}`), so `text` is the reply as "
            f"it came, as {document.format}."
        )
    assert trip.last
    return Fetched(
        note=" ".join(notes),
        url=page.target.url,
        status=copy.status,
        content_type=media_type(copy.content_type),
        title=document.title,
        format=document.format,
        scope=document.scope,
        truncated=end < total,
        offset=asked.offset,
        next_offset=end if end < total else None,
        total_chars=total,
        version=page.version,
        text=document.text[asked.offset : end],
        links=[Link(url=address, text=label) for address, label in document.links],
        links_truncated=document.links_truncated,
        signals=copy.signals,
        redirects=[hop.target.url for hop in page.hops[:-1]],
        rendered=page.rendered,
        cached=page.cached,
        paid=copy.kept_until is not None,
        kept_until=copy.kept_until,
        partial=copy.partial,
        classified=page.classified,
        labels=copy.labels,
        request_id=trip.last.id,
    )
