"""Giving a request the kind that the evidence shows.

Invariants:
- Every reply to a claim is tested. A success that fails is judged and paced as a page.
- An unsafe request goes past robots.txt only after GETs have found the evidence.
- The site is probed only when robots.txt or the pace of pages is in the way.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.evidence.assets import GivenPages
from gateway.evidence.claim import SAFE, Claim, Sample
from gateway.evidence.credential import CredentialClaim, credential_headers, in_query
from gateway.evidence.facts import Facts
from gateway.evidence.memory import EvidenceMemory
from gateway.evidence.probes import Prober
from gateway.evidence.protocols import protocol_claims
from gateway.evidence.references import References
from gateway.model.call import Call
from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage

_SECRET = "the policy has a secret for it"
_FRAMES = ("document", "iframe", "frame")
_CONDITIONS = ("if-none-match", "if-modified-since")


class EvidenceStage(Stage):
    """Makes a program's request of a page that the site shows to be one, and checks assets."""

    def __init__(
        self,
        facts: Facts,
        prober: Prober,
        pages: GivenPages,
        *,
        has_secret: Callable[[Call], bool],
        on_mcp_stream: Callable[[Call], bool],
        robots_hinder: Callable[[Call], Awaitable[bool]],
        robots_judge: Callable[[Call], Awaitable[None]],
        must_wait: Callable[[Call], bool],
    ) -> None:
        self._prober, self._has_secret, self._must_wait = prober, has_secret, must_wait
        self._robots_hinder, self._robots_judge = robots_hinder, robots_judge
        self._on_mcp_stream = on_mcp_stream
        self._facts, self._memory, self._pages = facts, EvidenceMemory(facts), pages
        self._references = References()

    async def handle(self, call: Call, rest: Rest) -> Reply:
        decision = call.decision
        if decision.kind is Kind.ASSET:
            if not (why := await self._why_no_asset(call)):
                return await self._published(self._asset(call, rest))
            decision.kind = Kind.PAGE
            call.trace.note("kind", why)
        if decision.kind is not Kind.PAGE:
            call.trace.note("kind", f"the rule at {call.rules.sources.get('kind')}")
        elif self._has_secret(call):
            _as_program(call, _SECRET)
        elif call.method == "POST" and self._on_mcp_stream(call):
            _as_program(call, "the site's MCP stream named this address for its messages")
        elif not (decision.navigation or call.stored) and (claims := _claims(call.request)):
            return await self._published(self._claimed(call, rest, claims))
        on_api = decision.kind is Kind.API and call.headers.get("Sec-Fetch-Dest") in _FRAMES
        if not (decision.navigation or on_api):
            return await rest(call)
        known = call.caller.session or call.method != "GET" or self._pages.has_origin(call)
        with await rest(call if known else _in_full(call)) as reply:
            self._pages.note_page(call, reply)
            self._keep_references(call, reply)
            await self._facts.publish()
        return reply

    async def explain(self, call: Call, explanation: Explanation) -> None:
        if call.kind is not Kind.PAGE:
            return
        claims = _claims(call.request)
        await self._memory.recall(call, claims)
        if self._has_secret(call):
            call.decision.kind, said = Kind.PROGRAM, f"program: {_SECRET}."
        elif shown := self._shown(call, claims):
            call.decision.kind, said = Kind.PROGRAM, f"program: {shown.evidence}."
        elif claims:
            said = f"None yet. It is a program's, and skips robots.txt, if {claims[0].evidence}."
        else:
            said = "None yet. It is a program's if the site shows a protocol or demands a key."
        explanation.say("evidence", "pass", said)

    async def _published(self, work: Awaitable[Reply]) -> Reply:
        """What `work` finds out reaches the other replicas before its answer reaches the agent."""
        try:
            reply = await work
        except Refusal:
            await self._facts.publish()
            raise
        with reply:
            await self._facts.publish()
        return reply

    async def _why_no_asset(self, call: Call) -> str | None:
        if call.decision.style_sheet:  # the gateway itself found it in the page
            return None
        await self._pages.recall(call)
        if not self._pages.covers(call):
            return "it claims to be an asset, but no page that it was given could send it"
        invited, browser = self._pages.is_invited(call), call.decision.from_browser
        if (invited and browser) or not await self._robots_hinder(call):
            return None
        if not invited:
            return "it is a write by another site's page, which no preflight let in"
        if await self._references.include(call):
            return None
        return "only its headers are a browser's, and no page that it was given refers to it"

    def _keep_references(self, call: Call, reply: Reply) -> None:
        if not call.decision.from_browser:
            self._references.keep(call, reply)

    async def _asset(self, call: Call, rest: Rest) -> Reply:
        loader = "fetch" if call.decision.style_sheet else "a browser"
        call.trace.note("kind", f"{loader} loads it for a page that it was given")
        with await rest(call) as reply:
            if call.decision.false_asset:
                call.trace.note("kind", "it claims to be an asset, but the reply is a page")
            elif not await self._pages.can_use(call, reply):
                await self._as_page(call, "it claims to be an asset, but no page could use it")
            elif not call.decision.style_sheet:  # which vouches for nothing that the agent sends
                self._pages.note_asset(call, reply)
                self._keep_references(call, reply)
        return reply

    async def _claimed(self, call: Call, rest: Rest, claims: list[Claim]) -> Reply:
        await self._memory.recall(call, claims)
        shown = self._shown(call, claims)
        if not shown and (await self._robots_hinder(call) or self._must_wait(call)):
            if reply := await self._search(call, rest, claims):
                return reply
            shown = self._shown(call, claims)
        if not shown:
            return await self._unproven(call, rest, claims)
        _as_program(call, shown.evidence)
        with await rest(call) as reply:
            if _delivers(reply) and not await self._test(call, reply, claims, shown):
                self._memory.forget(call, shown)
                self._memory.missed(call)
                await self._as_page(call, f"nothing shows that {shown.evidence}", shown)
        return reply

    async def _unproven(self, call: Call, rest: Rest, claims: list[Claim]) -> Reply:
        """Send it as a page. If robots.txt allows that, its reply may yet be evidence."""
        try:
            reply = await rest(call)
        except Refusal as refusal:
            if refusal.outcome is not Outcome.ROBOTS or call.transfer.attempts_sent:
                raise
            raise _unshown(refusal, claims[0]) from None
        with reply:
            await self._test(call, reply, claims)
        return reply

    async def _search(self, call: Call, rest: Rest, claims: list[Claim]) -> Reply | None:
        """Look for evidence. If it took the request itself to find out, this is its reply."""
        memory = self._memory
        lock = memory.search_lock(call)
        try:
            async with asyncio.timeout(call.rules.max_wait):
                await call.trace.queued(lock.acquire())
        except TimeoutError:
            return None
        try:
            if self._shown(call, claims) or not memory.may_search(call):
                return None
            asked = False
            for claim in (claim for claim in claims if not memory.refuted(call, claim)):
                asked = True
                if await call.trace.queued(self._probe(call, claim)):
                    if call.method in SAFE:
                        return await self._trial(call, rest, claims, claim)
                    memory.keep(call, claim)
                    memory.found(call)
                    return None
            if asked:
                memory.missed(call, excused=True)
            return None
        finally:
            lock.release()

    async def _probe(self, call: Call, claim: Claim) -> bool:
        with suppress(Refusal, TimeoutError):  # the request itself will meet the same
            if await claim.probe(partial(self._prober.send, call)):
                return True
            self._memory.refute(call, claim)
        return False

    async def _trial(self, call: Call, rest: Rest, claims: list[Claim], claim: Claim) -> Reply:
        """Send a safe request to see what comes."""
        _as_program(call, f"it is sent to learn whether {claim.evidence}")
        trial, found, excused = _in_full(call), False, False
        if claim.by_reply and await self._robots_hinder(call):
            trial.caller = replace(call.caller, may_pay=False)  # it might never be delivered
        try:
            with await rest(trial) as reply:
                found = await self._test(call, reply, claims, claim)
                excused = not 200 <= reply.status < 300 and claim.excuses(reply)
                if not (found or excused):
                    await self._as_page(call, f"nothing shows that {claim.evidence}", claim)
            return reply
        finally:
            if found:
                self._memory.found(call)
            elif call.transfer.attempts_sent or not claim.by_reply:
                self._memory.missed(call, excused=excused)

    async def _test(
        self, call: Call, reply: Reply, claims: list[Claim], probed: Claim | None = None
    ) -> bool:
        sample = Sample(call.request, reply)
        for claim in claims:
            if (claim.by_reply or claim is probed) and await claim.shown_by(sample):
                self._memory.keep(call, claim)
                _as_program(call, claim.evidence)
                return True
        return False

    async def _as_page(self, call: Call, why: str, claim: Claim | None = None) -> None:
        call.decision.kind, call.decision.prepaid = Kind.PAGE, frozenset()
        call.trace.note("kind", why)
        try:
            await self._robots_judge(call)
        except Refusal as refusal:
            raise (_unshown(refusal, claim) if claim else refusal) from None

    def _shown(self, call: Call, claims: list[Claim]) -> Claim | None:
        return next((claim for claim in claims if self._memory.shown(call, claim)), None)


def _claims(request: Request) -> list[Claim]:
    names, raw = tuple(request.headers), request.target.raw
    claims = protocol_claims(request, names)
    if (keys := credential_headers(names)) or ("?" in raw and in_query(raw)):
        claims.insert(0, CredentialClaim(request, keys))
    return claims


def _in_full(call: Call) -> Call:
    """Without its conditions, since a 304 shows nothing."""
    kept = (item for item in call.headers.items() if item[0].lower() not in _CONDITIONS)
    return call.with_headers(Headers(kept))


def _delivers(reply: Reply) -> bool:
    return 200 <= reply.status < 300 and reply.headers.get("Content-Length") != "0"


def _as_program(call: Call, evidence: str) -> None:
    call.decision.kind = Kind.PROGRAM
    call.trace.note("kind", evidence)


def _unshown(refusal: Refusal, claim: Claim) -> Refusal:
    if refusal.outcome is not Outcome.ROBOTS:
        return refusal
    said = f"It would pass as a program's request if {claim.evidence}, which was not shown."
    return replace(refusal, detail=f"{refusal.detail} {said}")
