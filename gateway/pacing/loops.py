"""Stopping an agent that repeats a refused request."""

import hashlib
import math
from dataclasses import dataclass

from gateway.model.exchange import Door, Exchange
from gateway.model.outcome import Outcome, Refusal, Verdict
from gateway.model.rules import Kind
from gateway.pacing.credentials import fingerprint
from gateway.runtime import Runtime
from gateway.util.ttl_cache import TTLCache

_MOST = 20_000  # addresses
_VARIANTS = 8  # of method, body and credentials, for each
_REMEMBERED = 600
_LONGEST_BODY = 64 * 1024
_REFUSED = frozenset({Outcome.WALL, Outcome.NOT_FOUND})
_GATED = frozenset({Outcome.LOGIN, Outcome.PAYWALL, Outcome.CONSENT})
_READS = ("GET", "HEAD", "OPTIONS")

_Address = tuple[str, str, int]  # agent, site, and the hash of the URL


@dataclass(frozen=True, slots=True)
class _Streak:
    count: int
    at: float
    verdict: Verdict
    status: int


class LoopStage:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self._streaks: TTLCache[_Address, dict[str, _Streak]] = TTLCache(_MOST)

    async def check(self, ex: Exchange) -> None:
        """Answer locally a request that is cooling down."""
        settings = self._rt.settings.manners
        if ex.kind is not Kind.PAGE or not settings.loop_after:
            return
        streaks = self._streaks.get(_address(ex), self._rt.clock.steady())
        if ex.body and ex.body.length:
            ex.body.keep(_LONGEST_BODY)
            if streaks:  # any other body streams on without delay
                await ex.body.whole(_LONGEST_BODY)
        streak = streaks.get(self._variant(ex) or "") if streaks else None
        if streak and streak.count >= settings.loop_after:
            left = streak.at + settings.loop_cooldown - self._rt.clock.steady()
            if left > 0:
                ex.refuse(_cooling(streak, left))

    def note(self, ex: Exchange) -> None:
        """Count a finished exchange by its final verdict."""
        status = ex.upstream_status
        if ex.kind is not Kind.PAGE or ex.door is Door.ROBOTS or status is None:
            return
        now, address = self._rt.clock.steady(), _address(ex)
        streaks = self._streaks.get(address, now) or {}
        if not _counts(ex, status):
            if streaks and ex.method not in _READS and ex.verdict.outcome is Outcome.OK:
                self._streaks.drop(address)  # it may just have made the missing page
            elif streaks:
                streaks.pop(self._variant(ex) or "", None)
        elif variant := self._variant(ex):
            last = streaks.pop(variant, None)
            streaks[variant] = _Streak(last.count + 1 if last else 1, now, ex.verdict, status)
            if len(streaks) > _VARIANTS:
                del streaks[next(iter(streaks))]
            ends = now + self._rt.settings.manners.loop_cooldown
            self._streaks.put(address, streaks, now, ends + _REMEMBERED)

    def clear(self, agent: str, site: str) -> None:
        """End the cool-downs on a site, as after a person has signed in."""
        found = [
            key
            for key, _ in self._streaks.items(self._rt.clock.steady())
            if key[:2] == (agent, site)
        ]
        for key in found:
            self._streaks.drop(key)

    def _variant(self, ex: Exchange) -> str | None:
        """None where the body is not in hand, so that sameness cannot be told."""
        body = ex.body.ready if ex.body else b""
        if body is None or len(body) > _LONGEST_BODY:
            return None
        credential = fingerprint(ex, self._rt.settings, cookies=True)
        return f"{ex.method} {credential} {hashlib.sha256(body).hexdigest()[:16]}"


def _address(ex: Exchange) -> _Address:
    return ex.caller.agent, ex.target.site, hash(ex.target.url)


def _counts(ex: Exchange, status: int) -> bool:
    if status in (402, 429):
        return False
    outcome = ex.verdict.outcome
    # A sign-in form that was delivered is content to the script that asked for it.
    return outcome in _REFUSED or (outcome in _GATED and (status >= 400 or ex.refusal is not None))


def _cooling(streak: _Streak, left: float) -> Refusal:
    what = "found nothing for" if streak.verdict.outcome is Outcome.NOT_FOUND else "refused"
    return Refusal(
        streak.verdict.outcome,
        "loop_breaker",
        f"The site {what} this same request {streak.count} times in a row, so it was not sent "
        f"again. The cool-down ends in {math.ceil(left)} s.",
        "To change this, set manners.loop_after or manners.loop_cooldown.",
        vendor=streak.verdict.vendor,
        upstream_status=streak.status,
        retry_after=left,
    )
