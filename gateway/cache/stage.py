"""Answering from the cache, and holding what the site allows. Earlier stages judge every hit."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from email.utils import formatdate
from functools import cache

from gateway.cache import freshness, keys
from gateway.cache.entry import Entry
from gateway.cache.flights import Flight, Flights
from gateway.cache.freshness import Directives
from gateway.cache.keys import Key
from gateway.cache.recording import Recording
from gateway.cache.storage import Storage
from gateway.model.body import nothing
from gateway.model.call import CacheUse, Call, Result
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.model.rules import Kind
from gateway.pipeline.explanation import Explanation
from gateway.pipeline.stage import Rest, Stage
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks
from gateway.util.ttl_cache import TTLCache

_SAFE = frozenset({"GET", "HEAD", "OPTIONS", "TRACE"})
_REDIRECT_SECONDS = 0.2
_MOST_LEADERS = 2  # that reach the site while a request waits; the first may just have given up


class CacheStage(Stage):
    """Shares replies among agents, and lets concurrent misses share one request."""

    def __init__(
        self,
        policy: PolicySource,
        clock: Clock,
        tasks: Tasks,
        metrics: Metrics,
        storage: Storage,
        flights: Flights,
        confirm: Callable[[Call], Awaitable[None]],
    ) -> None:
        self._policy, self._clock, self._tasks = policy, clock, tasks
        self._storage, self._flights, self._confirm = storage, flights, confirm
        self._signed_in: TTLCache[str, bool] = TTLCache(10_000)  # origins, by their connections
        about = "A `hit`, `collapsed` into another, `revalidated`, or a `miss` that may be held."
        self._results = cache(metrics.counter("cache_requests", about, "result").labels)

    async def handle(self, call: Call, rest: Rest) -> Reply:
        if call.headers.get("Authorization", "")[:4].lower() in ("ntlm", "nego"):
            # These sign a connection in, and its later requests show no credential.
            self._signed_in.put(call.target.origin, True, 0, math.inf)
        if not self._policy.settings.cache.enabled:
            return await rest(call)
        if call.method != "GET":
            return await self._write_through(call, rest)
        address, wishes = keys.digest(call.target.url), freshness.asked(call.headers)
        key = None
        if address in self._storage.slots or self._flights.worth_waiting(address):
            if not (key := self._key(call)):
                _require_leave(wishes)
                return await self._write_through(call, rest)
            found = await self._look_up(call, address, key, wishes)
            if isinstance(found, Reply):
                return found
            if found and (reply := await self._revalidate(call, rest, address, key, found)):
                return reply
        _require_leave(wishes)
        return await self._forward(Flight(address, call, self._policy.current, key), rest)

    async def explain(self, call: Call, explanation: Explanation) -> None:
        policy = self._policy.current
        if not policy.settings.cache.enabled:
            return explanation.say("cache", "skip", "It is off.", policy.where("cache", "enabled"))
        if call.method != "GET" or call.kind is Kind.TUNNEL:
            return explanation.say("cache", "skip", "Only a GET that can be seen is cached.")
        if why := self._why_not_shared(call):
            return explanation.say("cache", "skip", why)
        detail = "A copy is shared for as long as the site allows. A hit takes no turn of the pace."
        return explanation.say("cache", "pass", detail)

    def finish(self, call: Call, result: Result) -> None:
        """Fetch judges the whole page, and may find that it is no content after all."""
        if not (use := call.decision.cache) or result.verdict.outcome is Outcome.OK:
            return
        if result.complete or (result.refusal and result.refusal.source == "site"):
            self._storage.drop(use.address, use.slot)

    def _key(self, call: Call) -> Key | None:
        return None if self._why_not_shared(call) else keys.key_of(call, self._policy.current)

    def _why_not_shared(self, call: Call) -> str | None:
        if self._signed_in.get(call.target.origin, 0):
            return "The site was sent NTLM or Negotiate, which sign a connection in."
        return keys.why_not_shared(call, self._policy.current)

    async def _write_through(self, call: Call, rest: Rest) -> Reply:
        """What a request may have changed is forgotten (RFC 9111 §4.4)."""
        changed = [call.target]
        try:
            reply = await rest(call)
            if reply.status >= 400:
                changed.clear()
            for name in ("Location", "Content-Location"):
                if changed and name in reply.headers:
                    with suppress(Refusal):
                        changed.append(call.target.follow(reply.headers[name]))
            return reply
        finally:  # one that got no reply may still have had its effect
            sent = call.transfer.attempts_sent
            if sent and (call.method not in _SAFE or call.overrides()[0] - _SAFE):
                for target in changed:
                    if target.origin == call.target.origin:
                        self._storage.drop(address := keys.digest(target.url))
                        self._flights.outdate(address)

    async def _look_up(
        self, call: Call, address: str, key: Key, wishes: Directives
    ) -> Reply | Entry | None:
        """A hit, perhaps after waiting for another's request; or else an entry to validate."""
        if "no-cache" in wishes:
            return None
        wait, waited, sent = self._policy.settings.cache.wait, False, 0
        deadline = self._clock.steady() + call.rules.max_wait + wait
        while True:
            slot = self._storage.find(address, key)
            entry = await self._storage.get(address, slot) if slot else None
            await self._confirm(call)  # the caller's authority may have ended in a wait
            if slot and entry:
                age = self._clock.steady() - entry.born
                if freshness.satisfies(wishes, age, entry.lifetime):
                    return self._hit(call, entry, CacheUse(address, slot, age), waited)
            if "only-if-cached" in wishes:
                return None
            if sent >= _MOST_LEADERS:  # or those who wait would go in single file
                self._flights.stop_sharing(address)
            hopeless = not freshness.satisfies(wishes, 0, entry.lifetime if entry else math.inf)
            left = deadline - self._clock.steady()
            if hopeless or left <= 0 or not (leader := self._leader(address, key)):
                return entry
            await call.trace.queued(self._flights.follow(leader, min(wait, left)))
            waited = True
            sent += bool(leader.call.transfer.attempts_sent)

    def _leader(self, address: str, key: Key) -> Flight | None:
        for flight in self._flights.to[address] if self._flights.worth_waiting(address) else ():
            if flight.passed_over:
                continue
            flight.key = flight.key or self._key(flight.call)
            if flight.key and flight.key.exact == key.exact and _is_for_all(flight):
                return flight
        return None

    def _hit(self, call: Call, entry: Entry, use: CacheUse, waited: bool) -> Reply | None:
        if not (unpin := self._storage.pin(entry, call.caller.agent)):
            return None
        reply = Reply(entry.status, entry.phrase, entry.headers.copy(), entry.source())
        reply.closers.append(unpin)
        if entry.status == 200 and freshness.not_modified(call.headers, entry.headers):
            reply.status, reply.phrase, reply.source = 304, "Not Modified", nothing
        ttl = int(entry.lifetime) - int(use.age or 0)
        said = ("collapsed", "fwd=uri-miss; collapsed") if waited else ("hit", f"hit; ttl={ttl}")
        self._report(call, reply, use, *said)
        return reply

    async def _revalidate(
        self, call: Call, rest: Rest, address: str, key: Key, entry: Entry
    ) -> Reply | None:
        """Ask the site whether `entry` stands (RFC 9111 §4.3). None if the page must be sent."""
        validators = freshness.validators(entry.headers)
        if not validators or freshness.is_conditional(call.headers):
            return None
        if not (unpin := self._storage.pin(entry, call.caller.agent)):
            return None
        flight = Flight(address, call, self._policy.current, key)
        call.decision.validators = validators
        try:
            reply = await self._forward(flight, rest, entry)
        except BaseException:
            unpin()
            raise
        finally:
            call.decision.validators = None
        reply.closers.append(unpin)
        if reply.status == 304 and not reply.paid:  # and about some other version
            reply.close()
            return None
        return reply

    async def _forward(self, flight: Flight, rest: Rest, held: Entry | None = None) -> Reply:
        call, kind, recording = flight.call, flight.call.kind, None
        self._flights.begin(flight)
        try:
            reply = await rest(call)
        except BaseException as error:
            # Where the site itself fails, taking turns would only add up its delays.
            failed = isinstance(error, Refusal) and call.transfer.attempts_sent > 0
            self._flights.end(flight, in_vain=failed)
            raise
        try:
            no_news = reply.status >= 500 or reply.status == 429
            if flight.key and not no_news and (held or reply.status != 304):
                self._drop_older(flight.address, flight.key)
            if held and not _restore(reply, held):
                held = None
            if freshness.may_hold(reply.status, reply.headers) and call.kind is kind:
                recording = self._hold(flight, reply, held)
        except BaseException:
            reply.close()
            raise
        finally:
            if not recording:
                self._flights.end(flight, in_vain=not call.decision.cache)
        if recording and reply.status >= 300:
            with reply:  # fetch follows a redirect without reading its body
                await asyncio.wait([recording], timeout=_REDIRECT_SECONDS)
        return reply

    def _drop_older(self, address: str, key: Key) -> None:
        while slot := self._storage.find(address, key):
            self._storage.drop(address, slot)

    def _hold(self, flight: Flight, reply: Reply, held: Entry | None) -> asyncio.Task[None] | None:
        """Hold a reply that may be shared. A task that records its body ends the flight."""
        call, address, largest = flight.call, flight.address, self._storage.largest
        if not (_is_shareable(call, reply, largest) and _is_for_all(flight)):
            return None
        key, varies = flight.key or self._key(call), keys.varies(reply.headers, flight.policy)
        if not key or varies is None or flight.policy is not self._policy.current:
            return None
        now, slot, headers = self._clock.now(), key.slot(varies), reply.headers.copy()
        age = freshness.initial_age(headers, now, call.transfer.upstream_seconds)
        lifetime = freshness.lifetime(headers, now)
        if age >= lifetime and not freshness.validators(headers):
            return None
        headers.setdefault("Date", formatdate(now, usegmt=True))  # RFC 9110 §6.6.1
        entry = Entry(reply.status, reply.phrase, headers, self._clock.steady() - age, lifetime)

        def store(body: bytes) -> None:
            entry.body = body
            if entry.status != 204:
                headers["Content-Length"] = str(len(body))
            self._drop_older(address, key)
            self._storage.put(address, slot, entry, call.caller.agent)
            if age < lifetime:
                self._flights.resume_sharing(address)
                self._flights.recall(address, answers)

        def answers(other: Flight) -> bool:
            wishes = freshness.asked(other.call.headers)
            return bool(other.key and other.key.fits(slot)) and freshness.satisfies(
                wishes, age, lifetime
            )

        def ended(body: bytes | None) -> None:
            self._flights.end(flight, in_vain=body is not None and age >= lifetime)
            # A later stage may find only at the end that the body is in doubt.
            if body is not None and not flight.outdated and (reply.framed or reply.status == 204):
                store(body)

        if held:
            store(held.body)
            use = CacheUse(address, slot, age)
            self._report(call, reply, use, "revalidated", "fwd=stale; fwd-status=304; stored")
            return None
        why = "stale" if call.decision.validators else "miss"
        if "no-cache" in freshness.asked(call.headers):
            why = "request"
            self._flights.outdate(address, before=flight)
        self._report(call, reply, CacheUse(address, slot), "miss", f"fwd={why}; stored")
        lease = self._storage.in_transit.lease(call.caller.agent)
        return Recording(reply, largest, lease, ended).start(self._tasks)

    def _report(self, call: Call, reply: Reply, use: CacheUse, result: str, status: str) -> None:
        """Tell the client (RFC 9211), the door, the log and the metrics."""
        if use.age is not None:
            reply.headers["Age"] = str(int(use.age))
        reply.headers.add("Cache-Status", f"Doorstep; {status}")
        call.decision.cache = use._replace(status=reply.status)
        call.trace.note("cache", result)
        self._results(result).inc()


class ValidatorsStage(Stage):
    """Makes an attempt conditional for the cache, but never a paid one: that must get the page."""

    def handle(self, call: Call, rest: Rest) -> Awaitable[Reply]:
        if (validators := call.decision.validators) and not call.decision.add_payment:
            call = call.with_headers(Headers([*call.headers.items(), *validators.items()]))
        return rest(call)


def _restore(reply: Reply, held: Entry) -> bool:
    """Turn a 304 that confirms `held` into the whole reply."""
    if reply.status != 304 or reply.paid or not freshness.confirms(reply.headers, held.headers):
        return False
    reply.close()
    reply.status, reply.phrase, reply.framed = held.status, held.phrase, True
    reply.headers, reply.source = freshness.updated(held.headers, reply.headers), held.source()
    return True


def _is_for_all(flight: Flight) -> bool:
    headers = flight.call.headers
    own = freshness.is_conditional(headers) or "no-store" in freshness.directives(headers)
    return not (own or flight.outdated)


def _is_shareable(call: Call, reply: Reply, largest: int) -> bool:
    decision, length = call.decision, reply.headers.get("Content-Length", "0")
    if reply.verdict.outcome is not Outcome.OK or reply.paid:
        return False
    if decision.add_payment or decision.secret_host:
        return False
    if "event-stream" in reply.headers.get("Content-Type", "").lower():
        return False
    whole = reply.framed or reply.status == 204  # or else a cut would look like the end
    return whole and length.isdecimal() and len(length) < 19 and int(length) <= largest


def _require_leave(wishes: Directives) -> None:
    """RFC 9111 §5.2.1.7."""
    if "only-if-cached" in wishes:
        detail = "The request says `only-if-cached`, and the cache has no fresh copy for it."
        raise Refusal(Outcome.ERROR, "not_cached", detail, "Send it without that.", status=504)
