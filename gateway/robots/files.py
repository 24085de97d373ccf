"""Fetching and keeping each origin's robots.txt (RFC 9309 §2.3 and §2.4)."""

import asyncio
import re
from dataclasses import dataclass, field, replace

from gateway.model.call import Call, Door
from gateway.model.message import TIME_LEFT, Headers, Reply, Request
from gateway.model.outcome import Outcome, Refusal
from gateway.model.target import Target
from gateway.model.trace import Trace
from gateway.net.codings import CodingError, Decoder
from gateway.pipeline.runner import Pipeline
from gateway.policy.source import PolicySource
from gateway.robots.robots_txt import Group, parse
from gateway.robots.shared_files import STALE_FOR, SharedFiles
from gateway.util.clock import Clock
from gateway.util.tasks import SingleFlight, Tasks
from gateway.util.ttl_cache import TTLCache

_REDIRECTS = 5
_SHORTEST_LIFE = 60
_LONGEST_RETRY = 300
_MAX_AGE = re.compile(r"(?<![\w-])max-age=([0-9]{1,9})", re.IGNORECASE)


@dataclass(slots=True, eq=False)
class _File:
    content: bytes | None = None  # the last copy that the site gave; empty if it has none
    fetched: float = 0.0
    due: float = 0.0  # when to ask again
    failures: int = 0
    failure: Refusal | None = None  # stands in for a copy
    groups: dict[str, Group] = field(default_factory=dict)


class RobotsFiles:
    """Each origin's robots.txt, fetched through a `pipeline` of its own and kept."""

    def __init__(
        self,
        policy: PolicySource,
        clock: Clock,
        tasks: Tasks,
        pipeline: Pipeline,
        shared: SharedFiles,
    ) -> None:
        self._shared = shared
        self._policy, self._clock, self._tasks, self._pipeline = policy, clock, tasks, pipeline
        self._files: TTLCache[str, _File] = TTLCache(policy.settings.manners.robots_cache)
        self._loads: SingleFlight[tuple[str, str], Group] = SingleFlight()  # by origin and token
        self._fetches: SingleFlight[str, _File] = SingleFlight()

    def kept(self, origin: str, token: str) -> Group | None:
        """The group for `token`, if it is at hand and fresh."""
        now = self._clock.steady()
        file = self._files.get(origin, now)
        if file is None or self._is_due(file, now):
            return None
        self._files.touch(origin)
        return file.groups.get(token)

    async def group(self, call: Call, token: str) -> Group:
        """Fetch and parse as needed, once for all who wait, even if the first of them leaves."""
        key, spawn = (call.target.origin, token), self._tasks.spawn
        while True:
            own = key not in self._loads
            try:
                return await self._loads.run(key, lambda: spawn(self._load(call, token)))
            except Refusal as refusal:
                # One agent's policy or share may forbid what another's allows.
                if own or refusal.reason not in ("policy", "grant_host", "overloaded"):
                    raise replace(refusal) from None

    async def _load(self, call: Call, token: str) -> Group:
        origin, now = call.target.origin, self._clock.steady()
        file = old = self._files.get(origin, now)
        if file is None or self._is_due(file, now):
            file = await self._fetches.run(
                origin, lambda: self._tasks.spawn(self._refresh(call, old))
            )
        if file.content is None:
            assert file.failure
            raise replace(file.failure, retry_after=file.due - self._clock.steady())
        if token not in file.groups:
            file.groups[token] = await parse(file.content, token)
            self._keep(origin, file)
        return file.groups[token]

    def _is_due(self, file: _File, now: float) -> bool:
        ttl = self._policy.settings.manners.robots_ttl
        return now >= file.due or (not file.failures and now >= file.fetched + ttl)

    async def _refresh(self, call: Call, old: _File | None) -> _File:
        file, origin, got = old or _File(), call.target.origin, None
        if copy := await self._shared.find(origin):
            fetched = self._clock.steady() - copy.age
            if copy.fresh or file.content is None or fetched > file.fetched + 1:
                file = _renewed(file, copy.content, fetched, copy.life)
            if copy.fresh:
                self._keep(origin, file)
                return file
        try:
            got = await self._download(call, has_copy=file.content is not None)
        except Refusal as refusal:
            if file.content is None and (refusal.outcome != Outcome.ROBOTS or refusal.retry_after):
                # Not kept: a hold says when to ask again, or the operator may mend the fault.
                raise
            file.failures += 1
            file.failure = replace(refusal)
            pause = 2 ** min(file.failures, 10) * (1 if file.content is None else 15)
            file.due = self._clock.steady() + min(pause, _LONGEST_RETRY)
        else:
            file = _renewed(file, got[0], self._clock.steady(), got[1])
        finally:
            await self._shared.settle(origin, got)
        self._keep(origin, file)
        return file

    def _keep(self, origin: str, file: _File) -> None:
        now = self._clock.steady()
        weight = 600 + len(file.content or b"") + sum(g.weight for g in file.groups.values())
        self._files.capacity = self._policy.settings.manners.robots_cache
        expires = file.due + _LONGEST_RETRY if file.content is None else file.fetched + STALE_FOR
        self._files.put(origin, file, now, expires, weight)

    async def _download(self, call: Call, has_copy: bool) -> tuple[bytes, float]:
        """The file and how long it may be kept."""
        settings, page = self._policy.settings.manners, call.target
        target = Target.of(page.scheme, page.host, page.port, "/robots.txt")
        try:
            async with asyncio.timeout(settings.robots_timeout + call.rules.max_wait):
                for _ in range(_REDIRECTS + 1):
                    headers = Headers({"Accept": "text/plain, */*;q=0.1"})
                    request = Request.of("GET", target, headers)
                    hop = Call(call.caller, Door.ROBOTS, request, trace=Trace(call.trace))
                    hop.decision.style_sheet = call.decision.style_sheet
                    async with self._pipeline.open(hop) as r:
                        walled = r.verdict.outcome is Outcome.WALL and r.status < 300
                        if r.status == 429 or r.status >= 500 or (walled and has_copy):
                            raise _unavailable(r, page)
                        if r.status < 300:
                            life = _LONGEST_RETRY if walled else _life(r.headers)
                            return await _read(r, settings.robots_size), life
                        following = _following(target, r)
                    if following is None:
                        break
                    target = following
        except Refusal as refusal:
            raise _placed(refusal, target, page) from None
        except TimeoutError:
            mend = "If the site is only slow, raise manners.robots_timeout."
            detail = f"{page.origin} did not send its robots.txt in time."
            raise Refusal(Outcome.ERROR, "robots_timeout", detail, mend, status=504) from None
        return b"", settings.robots_ttl  # §2.3.1.3: there is no file, so all is allowed


def _renewed(old: _File, content: bytes, fetched: float, life: float) -> _File:
    groups = old.groups if content == old.content else {}
    return _File(content, fetched, fetched + life, groups=groups)


def _placed(refusal: Refusal, target: Target, page: Target) -> Refusal:
    """Say which request failed, unless the page itself would have been refused in the same way."""
    if target.origin != page.origin:
        where = f"This was at {target.origin}, to which the site's robots.txt redirects."
    elif refusal.outcome in (Outcome.DENIED, Outcome.ROBOTS) or refusal.reason == "held":
        return refusal
    else:
        where = "This was the request for the site's robots.txt, which comes before any page."
    return replace(refusal, detail=f"{refusal.detail} {where}")


def _following(target: Target, reply: Reply) -> Target | None:
    if reply.status >= 400 or "Location" not in reply.headers:
        return None
    try:
        return target.follow(reply.headers["Location"])
    except Refusal:
        return None


def _life(headers: Headers) -> float:
    match = _MAX_AGE.search(headers.get("Cache-Control", ""))
    return max(_SHORTEST_LIFE, int(match[1])) if match else STALE_FOR


async def _read(reply: Reply, limit: int) -> bytes:
    content = bytearray()
    try:
        decoder = Decoder(", ".join(reply.headers.getall("Content-Encoding", ())), limit)
        while not decoder.overflowed and (data := await reply.read()):
            decoder.push(data)
            while piece := await decoder.pull():
                content += piece
        if decoder.overflowed:  # half a rule would say something else than the whole
            del content[max(content.rfind(b"\n"), content.rfind(b"\r"), 0) :]
        elif not decoder.complete:
            raise CodingError("The body was cut short.")
    except CodingError as error:
        raise Refusal(Outcome.ERROR, "robots_unreadable", str(error), source="site") from None
    return bytes(content)


def _unavailable(reply: Reply, page: Target) -> Refusal:
    if reply.status == 429:
        refusal = Refusal(Outcome.RATE_LIMITED, "status_429", f"{page.origin} answered 429.")
    else:
        detail = (
            f"{page.origin} answered {reply.status} for its robots.txt. "
            "Until that can be read, every page counts as disallowed."
        )
        refusal = Refusal(Outcome.ROBOTS, "robots_unavailable", detail, note=_NOTE)
    left = float(reply.labels[TIME_LEFT]) if TIME_LEFT in reply.labels else None
    return replace(refusal, source="site", upstream_status=reply.status, retry_after=left)


_NOTE = (
    "The site's rules for agents cannot be read just now, so you have not seen this page. Do not "
    "guess what it says. Try again after `retry_after` seconds, or tell your user."
)
