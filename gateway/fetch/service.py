"""Fetch as its doors see it: a request in, a slice of text or a Refusal out."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gateway.auth.callers import Callers
from gateway.browser.errors import OwnedByPeer
from gateway.browser.render import Renderer
from gateway.fetch.batch import Batch, BatchRequest, read_batch
from gateway.fetch.excerpt import excerpt, room
from gateway.fetch.extract.document import Query, media_type
from gateway.fetch.job import FetchJob
from gateway.fetch.pages import FetchedPage, KeptPages
from gateway.fetch.reading import DocumentReader
from gateway.fetch.rendering import load
from gateway.fetch.shapes import UNTRUSTED, Allowed, Fetched, FetchRequest, Link, Meta, Picture
from gateway.fetch.site.job import DiscoveryJob
from gateway.fetch.site.shapes import Site, SiteRequest
from gateway.fetch.site.survey import Survey
from gateway.model.call import Door
from gateway.model.caller import Caller
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.shares import Shares
from gateway.model.target import Target
from gateway.payments.paid_replies import PaidReplies
from gateway.pipeline.runner import Pipeline
from gateway.policy.source import PolicySource
from gateway.util.clock import steady
from gateway.util.invisible import hidden_note, unread_note
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks, join

_DISCOVERY = ""  # keeps a site's files apart from fetched pages: no session has this name
_MAY_FETCH = (
    "Policy and robots.txt allow this. The page was not requested, so it may still turn out to "
    "be a wall, a sign-in or for sale."
)


class FetchService:
    """Fetches a page, or says whether it could be fetched."""

    def __init__(
        self,
        policy: PolicySource,
        tasks: Tasks,
        metrics: Metrics,
        callers: Callers,
        pipeline: Pipeline,
        renderer: Renderer,
        reader: DocumentReader,
        kept: KeptPages,
        paid: PaidReplies,
    ) -> None:
        self._policy, self._tasks, self._callers, self._pipeline = policy, tasks, callers, pipeline
        self.renderer, self.reader, self._kept, self._paid = renderer, reader, kept, paid
        self.memory = Shares(
            lambda: policy.settings.fetch.memory,
            1,
            "bytes for fetches in progress (fetch.memory)",
            "Fetch fewer large pages at once, raise fetch.memory, or add a replica.",
        )
        self._fetches = metrics.counter(
            "fetches",
            "Fetches, by where the text came from: `http`, `browser`, `kept` or `none`.",
            "outcome",
            "via",
        )
        held = metrics.gauge("fetch_bytes", "Pages held by fetch.", "use")
        held.labels("in_progress").set_function(lambda: self.memory.total)
        held.labels("slices").set_function(lambda: kept.size)
        held.labels("paid").set_function(lambda: paid.size)

    async def fetch(self, caller: Caller, door: Door, asked: FetchRequest) -> Fetched:
        job = self._new_job(caller, door, asked)
        work = self._tasks.spawn(self._answer(job))
        try:
            answer = await join(work)
        except asyncio.CancelledError:
            if not job.bought:  # a client that leaves must not lose what it has paid for
                work.cancel()
            raise
        if isinstance(answer, Refusal):
            self._fetches.labels(answer.outcome, "none").inc()
            raise self._located(answer, job)
        via = "kept" if answer.cached else "browser" if answer.rendered else "http"
        self._fetches.labels(Outcome.OK, via).inc()
        return answer

    async def batch(
        self, caller: Caller, door: Door, asked: BatchRequest, report: Callable[[int, int], None]
    ) -> Batch:
        limits, lease = self._policy.settings.fetch, self.memory.lease(caller.agent)
        return await read_batch(asked, partial(self.fetch, caller, door), limits, lease, report)

    async def site(
        self, caller: Caller, door: Door, asked: SiteRequest, report: Callable[[int, int], None]
    ) -> Site:
        read = partial(self._discover, replace(caller, may_pay=False), door, bool(asked.cursor))
        token = self._policy.current.identity(caller.agent).name
        site = await Survey(asked, read, token, self._policy.settings.manners.robots_size).run(
            report
        )
        self._callers.check(caller)
        return site

    async def _discover(
        self, caller: Caller, door: Door, goes_on: bool, target: Target, query: Query
    ) -> FetchedPage:
        if self._policy.current.rules(caller.agent, "GET", target).access == "ask":
            await self.check(caller, door, target.url)  # or each guess would trouble a person
        asked, limits = FetchRequest(url=target.url, format="html"), self._policy.settings.fetch
        lease = self.memory.lease(caller.agent)
        job = DiscoveryJob(
            caller, door, asked, limits, self._pipeline, self.reader, self._paid, lease, query
        )
        try:
            earlier = (
                self._kept.get((caller.principal, target.url, _DISCOVERY)) if goes_on else None
            )
            page = await (self._reopen(job, earlier) if earlier else job.follow(target))
        except Refusal as refusal:
            _drop_frames(refusal)
            raise self._located(refusal, job) from None
        finally:
            lease.release()
        self._kept.put(caller, _DISCOVERY, page)
        return page

    async def check(self, caller: Caller, door: Door, url: str) -> Allowed:
        """Whether `url` may be fetched. The site is asked for its robots.txt at most."""
        job = self._new_job(caller, door, FetchRequest(url=url))
        call = job.new_call(Target.parse(url))
        try:
            async with job.in_time():
                said = await self._pipeline.explain(call, whole=False)
            if said.refusal and said.refusal.outcome is Outcome.APPROVAL:
                note = "Call fetch, which puts the request to a person and gives you a ticket."
                detail = "A person must approve each request to this address."
                raise Refusal(Outcome.APPROVAL, "would_ask", detail, note=note)
            if objection := said.refusal or said.doubt:
                raise objection
        except Refusal as refusal:
            raise self._located(refusal, job) from None
        return Allowed(url=call.target.url, signals=call.decision.signals, note=_MAY_FETCH)

    def has_budget(self) -> bool:
        return self._policy.settings.payments.budget is not None

    async def tidy(self) -> None:
        self._kept.sweep()
        await self.reader.pool.retire()

    def _new_job(self, caller: Caller, door: Door, asked: FetchRequest) -> FetchJob:
        limits, lease = self._policy.settings.fetch, self.memory.lease(caller.agent)
        return FetchJob(caller, door, asked, limits, self._pipeline, self.reader, self._paid, lease)

    async def _answer(self, job: FetchJob) -> Fetched | Refusal:
        asked, kept, principal = job.asked, self._kept, job.caller.principal
        try:
            target = Target.parse(asked.url)
            key = (principal, target.url, asked.session)
            goes_on = asked.offset or (asked.version and job.focus)
            earlier = kept.get(key) if goes_on and not asked.fresh else None
            if earlier and earlier.shows(job.fragment):
                page = await self._reopen(job, earlier)
            else:
                page = await load(job, self.renderer, self._policy.current, target)
            self._callers.check(job.caller)  # it may have been revoked meanwhile
            if asked.offset or job.focus or len(page.document.text) > room(asked, job.limits):
                kept.put(job.caller, asked.session, page)
            else:
                kept.forget(key)
            return _slice(job, page)
        except Refusal as refusal:
            _drop_frames(refusal)
            return refusal
        except asyncio.CancelledError as cancelled:
            _drop_frames(cancelled)
            raise
        finally:
            job.memory.release()

    async def _reopen(self, job: FetchJob, page: FetchedPage) -> FetchedPage:
        for hop in page.hops:
            call = job.new_call(hop.target)
            async with job.serving(call, hop, page.copy.head(), "from a kept copy") as reply:
                if hop is page.hops[-1] and (page.view != job.view or job.focus):
                    job.hold(page.size)  # it may cease to be kept while it waits for a worker
                    job.sheets = page.sheets
                    other = await job.page(
                        reply, page.copy, *await job.read(call, reply, page.copy)
                    )
                    page = replace(
                        page,
                        view=other.view,
                        document=other.document,
                        version=other.version,
                        classified=other.classified,
                        sheets=other.sheets,
                    )
        return replace(page, cached=True)

    def _located(self, refusal: Refusal, job: FetchJob) -> Refusal:
        """Name the hop that was refused, which after a redirect is not the address asked for."""
        if not (call := job.last) or isinstance(refusal, OwnedByPeer):
            return refusal
        where = {"url": call.target.url, "request_id": call.id}
        if call.rules.hint:
            where["hint"] = call.rules.hint
        if job.bought:
            where["already_paid"] = job.bought
        if refusal.reason == "not_payable" and self._paid.full:
            where["mend"] = "Fetch has no room to keep a purchase. Raise fetch.keep_paid_size."
        return replace(refusal, fields={**refusal.fields, **where})


def _drop_frames(error: BaseException | None) -> None:
    """A traceback's frames hold the page, in a cycle that would outlive the fetch by seconds."""
    while error:
        error.__traceback__, error = None, error.__context__


def _slice(job: FetchJob, page: FetchedPage) -> Fetched:
    asked, document, copy = job.asked, page.document, page.copy
    if asked.version not in (None, page.version):
        detail = "The text is no longer that `version`. Start again from offset 0, without it."
        raise bad_request("page_changed", detail, 409)
    part = excerpt(document, page.version, asked.offset or 0, room(asked, job.limits), job.focus)
    notes = [UNTRUSTED, *part.notes]
    if asked.offset and not page.cached and not asked.version:
        notes.append("No copy was kept, so the page was fetched anew and may have changed.")
    if document.hidden_chars:
        notes.append(hidden_note(document.hidden_chars))
    if document.unread_sheets:
        notes.append(unread_note(document.unread_sheets))
    if copy.partial:
        notes.append(f"Only the start of the page came (`{copy.partial}`). The rest is missing.")
    if page.classified and not copy.kept_until:
        notes.append("This is only the part before a paywall. You have not seen the rest.")
    elif page.classified:
        notes.append(
            f"This was paid for, so it is delivered as it is, but it looks like `{page.classified}`"
            " and not like content. Check it before you rely on it."
        )
    if document.unread:
        notes.append(
            f"This was paid for but gave no text (`{document.unread}`), so `text` is the reply as "
            f"it came, as {document.format}."
        )
    assert job.last
    return Fetched(
        note=" ".join(notes),
        url=page.url,
        status=copy.status,
        content_type=media_type(copy.content_type),
        title=document.title,
        format=document.format,
        scope=document.scope,
        truncated=part.next_offset is not None,
        offset=part.offset,
        next_offset=part.next_offset,
        total_chars=len(document.text),
        hidden_chars=document.hidden_chars,
        unread_sheets=document.unread_sheets,
        version=page.version,
        text=part.text,
        passages=part.passages,
        outline=part.outline,
        meta=Meta(**document.meta),
        image=Picture(**document.image) if document.image else None,
        links=[Link(url=address, text=label) for address, label in document.links if part.text],
        links_truncated=document.links_truncated,
        signals=copy.signals,
        redirects=[hop.target.url for hop in page.hops[:-1]],
        rendered=page.rendered,
        cached=page.cached,
        age=int(steady() - page.born) if page.cached and not copy.kept_until else None,
        paid=copy.kept_until is not None,
        kept_until=copy.kept_until,
        partial=copy.partial,
        classified=page.classified,
        labels=copy.labels,
        request_id=job.last.id,
    )
