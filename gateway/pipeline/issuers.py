"""Fetching the intermediate certificates that a site left out, as browsers do."""

import asyncio
from dataclasses import replace
from functools import lru_cache

from aiolimiter import AsyncLimiter

from gateway.model.call import Call, Door
from gateway.model.message import Request
from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.model.trace import Trace
from gateway.net.dial import UnknownIssuer, failure
from gateway.net.upstream import Upstream
from gateway.pipeline.runner import Pipeline
from gateway.util.clock import Clock
from gateway.util.tasks import SingleFlight, Tasks
from gateway.util.ttl_cache import TTLCache

_SEND_IT = "The site omits its intermediate certificate, which its operator should add."
_DEPTH = 3
_REDIRECTS = 2
_SECONDS = 10
_EACH_SECOND = 5  # for an agent, since a site can aim these requests at any other
_FILE_BYTES = 64 * 1024
_KEPT_BYTES = 1024 * 1024
_KEPT_SECONDS = 3600


class Issuers:
    """Gets issuers' certificates through a `pipeline` of its own, and keeps them."""

    def __init__(self, upstream: Upstream, clock: Clock, tasks: Tasks, pipeline: Pipeline) -> None:
        self._upstream, self._clock, self._tasks, self._pipeline = upstream, clock, tasks, pipeline
        self._files: TTLCache[str, list[bytes]] = TTLCache(_KEPT_BYTES)
        self._fetches: SingleFlight[tuple[str, str], list[bytes]] = SingleFlight()
        self._rate_of = lru_cache(1024)(lambda _agent: AsyncLimiter(_EACH_SECOND, 1))

    async def complete(self, call: Call, unknown: UnknownIssuer) -> None:
        """Teach the dialer the site's chain, or raise `unknown` with what went wrong."""
        from gateway.net.issuers import issuer_address

        fetched: list[bytes] = []
        for _ in range(_DEPTH):
            if not (address := issuer_address(fetched[-1] if fetched else unknown.leaf)):
                break
            try:
                fetched += await self._certificates(call, address)
            except Refusal as refusal:
                detail = f"{unknown.detail} Its issuer's could not be fetched: {refusal.detail}"
                mend = f"{_SEND_IT} {refusal.mend or ''}".strip()
                raise replace(unknown, detail=detail, mend=mend) from None
            if await self._upstream.dialer.complete_chain(call.target, unknown.leaf, fetched):
                return
        raise unknown

    async def _certificates(self, call: Call, address: str) -> list[bytes]:
        return self._files.get(address, self._clock.steady()) or await self._fetches.run(
            (call.caller.agent, address), lambda: self._tasks.spawn(self._fetch(call, address))
        )

    async def _fetch(self, call: Call, address: str) -> list[bytes]:
        from gateway.net.issuers import certificates_in

        try:
            async with asyncio.timeout(_SECONDS):
                found = certificates_in(await self._download(call, Target.parse(address)))
        except TimeoutError:
            raise _unusable(f"did not come within {_SECONDS} s") from None
        if not found:
            raise _unusable("is no certificate")
        now, weight = self._clock.steady(), len(address) + sum(map(len, found))
        self._files.put(address, found, now, now + _KEPT_SECONDS, weight)
        return found

    async def _download(self, call: Call, target: Target) -> bytes:
        for _ in range(_REDIRECTS + 1):
            await self._rate_of(call.caller.agent).acquire()
            hop = Call(call.caller, Door.PROBE, Request.of("GET", target), trace=Trace(call.trace))
            hop.trace.note("kind", f"the issuer of the certificate of {call.target.host}")
            async with self._pipeline.open(hop) as reply:
                if reply.status == 200:
                    file = b""
                    while len(file) <= _FILE_BYTES and (piece := await reply.read()):
                        file += piece
                    if len(file) > _FILE_BYTES:
                        raise _unusable(f"is over {_FILE_BYTES // 1024} KiB")
                    return file
            if not reply.redirects:
                break
            target = target.follow(reply.headers["Location"])
        raise _unusable(f"was answered with {reply.status}")


def _unusable(what: str) -> Refusal:
    return failure("bad_certificate", f"The file {what}.")
