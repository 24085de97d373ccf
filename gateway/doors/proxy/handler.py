"""One request on the agents' port: proxy it, or hand it to the API."""

import asyncio
import socket
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from aiohttp import web

from gateway.auth.callers import Callers
from gateway.auth.refusals import Unauthenticated
from gateway.doors.proxy.api_bridge import ApiBridge
from gateway.doors.proxy.connection import ConnectionInfo
from gateway.doors.proxy.reading import (
    check_agreement,
    check_request_line,
    refuse_background,
    request_of,
    target_of,
    unreadable,
)
from gateway.doors.proxy.relay import (
    labelled,
    refuse_if_replaced,
    relay,
    relay_interim,
    send_refusal,
)
from gateway.doors.tokens import proxy_token
from gateway.model.call import Call, Door, new_id
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.shares import Shares
from gateway.model.target import DEFAULT_PORTS, Target
from gateway.net.heads import Head
from gateway.net.streams import Stream, StreamError
from gateway.pipeline.runner import Pipeline, internal_error
from gateway.policy.source import PolicySource
from gateway.util.metrics import Metrics
from gateway.util.time_slice import in_progress

NOBODY = Caller("-")


class RequestHandler:
    """Turns a proxied request into a call, and its reply or refusal into bytes."""

    def __init__(
        self,
        policy: PolicySource,
        callers: Callers,
        pipeline: Pipeline,
        body_budget: Shares,
        metrics: Metrics,
        draining: asyncio.Event,
        api: web.Server,
    ) -> None:
        self._policy, self._callers, self._pipeline = policy, callers, pipeline
        self._body_budget, self._draining, self._api = body_budget, draining, ApiBridge(api)
        self._malformed = metrics.counter(
            "malformed_requests_total", "Requests too broken to judge.", "reason"
        )
        self._own: set[tuple[str, int]] = set()
        self._streams = Shares(
            lambda: policy.settings.limits.connections + policy.settings.limits.requests,
            7,
            "open HTTP/2 streams (limits.connections plus limits.requests)",
            "Read or cancel the replies that are waiting.",
        )

    def answer_to(self, *urls: str) -> None:
        """Name the addresses of the agents' port. No name is looked up to recognise them."""
        for parts in map(urlsplit, urls):
            self._own.add((parts.hostname or "", parts.port or DEFAULT_PORTS[parts.scheme]))
        port = urlsplit(urls[0]).port or 0
        self._own |= {("localhost", port), (socket.gethostname().lower(), port)}

    def is_own(self, target: Target, sockname: Any) -> bool:
        where = (target.host, target.port)
        return where in self._own or (bool(sockname) and where == tuple(sockname[:2]))

    async def authenticate(self, authorization: str | None, method: str, target: Target) -> Caller:
        token = proxy_token(authorization)
        try:
            return await self._callers.authenticate(token)
        except Refusal as refusal:
            if refusal.status == 401:
                refusal.status = 407
            if token:  # browsers always ask once with none
                known = refusal.caller if isinstance(refusal, Unauthenticated) else None
                call = Call(known or NOBODY, Door.PROXY, Request.of(method, target))
                self._pipeline.refused(call, refusal)
            raise

    def malformed(self, refusal: Refusal) -> None:
        self._malformed.labels(refusal.reason).inc()

    async def serve(self, stream: Stream, info: ConnectionInfo) -> None:
        try:
            try:
                head, target = self._read(stream, info)
            except Refusal as refusal:
                self.malformed(refusal)
                return self._refuse(stream, refusal, None, close=True)
            if target and not self.is_own(target, info.sockname):
                with in_progress:
                    return await self._proxy(stream, head, info, target)
            if info.private:
                detail = "A browser session cannot reach the gateway's own port."
                raise Refusal(Outcome.DENIED, "private_address", detail)
            if stream.connection.multiplexed and info.caller:
                self._count(stream, info.caller())
            with in_progress:
                await self._api.serve(stream, head, target.raw if target else head.target, info)
        except ConnectionError:
            pass
        except Refusal as refusal:
            self._refuse(stream, refusal, None)
        except Exception:
            self._refuse(stream, internal_error(new_id()), None, close=True)
        finally:
            stream.close()

    def _read(self, stream: Stream, info: ConnectionInfo) -> tuple[Head, Target | None]:
        """The target is None for a request that is addressed to this port itself."""
        head, error = stream.head, stream.error
        if isinstance(error, StreamError):
            raise unreadable(stream, error)
        assert head
        if head.method == "CONNECT":
            raise _late_connect(inside=info.target is not None)
        check_request_line(head)
        if info.private:
            refuse_background(head)
        direct = info.target is None and head.target.startswith(("/", "*"))
        return head, None if direct else target_of(head, info)

    async def _proxy(
        self, stream: Stream, head: Head, info: ConnectionInfo, target: Target
    ) -> None:
        call = None
        if info.refused:
            stream.connection.retire()  # only a new connection can try the tunnel again
            return self._refuse(stream, *info.refused)
        try:
            if info.caller:
                caller = info.caller()
            else:
                given = head.hop.get("Proxy-Authorization")
                caller = await self.authenticate(given, head.method, target)
            lease = partial(self._body_budget.lease, caller.agent)
            call = Call(caller, Door.PROXY, request_of(stream, head, target, lease))
            call.decision.from_browser = info.is_a_browsers(caller, target)
            info.charge_to(stream.connection, caller.agent)
            if stream.connection.multiplexed:
                self._count(stream, caller)
            check_agreement(target, head, info)
        except Refusal as refusal:
            if call:
                self._pipeline.refused(call, refusal)
            return self._refuse(stream, refusal, call, close=refusal.status == 400)
        unwatch = self._callers.watch(caller, stream.abort, on_pause=True)
        call.transfer.on_interim = partial(relay_interim, stream, call)
        try:
            async with self._pipeline.open(call) as reply:
                refuse_if_replaced(call, reply)
                if self._draining.is_set():
                    stream.connection.retire()
                idle = self._policy.settings.limits.idle_timeout
                await relay(stream, labelled(call, reply), reply, call.transfer, idle)
        except Refusal as refusal:
            if refusal.status == 401:  # that would read as the site's own demand
                return self._refuse(stream, replace(refusal, status=403), call, close=True)
            self._refuse(stream, refusal, call)
        finally:
            unwatch()
            call.transfer.on_interim = None
            if call.request.body:
                call.request.body.release()

    def _count(self, stream: Stream, caller: Caller) -> None:
        """A reply's end waits in memory until its client reads it, long after its call is over."""
        if not stream.closed:
            stream.on_lost = self._streams.lease(caller.agent, 1).release

    def _refuse(
        self, stream: Stream, refusal: Refusal, call: Call | None, close: bool = False
    ) -> None:
        """Once a reply has begun, closing its stream is all that can be said."""
        connection = stream.connection
        if stream.begun:
            return
        if self._draining.is_set() or (not connection.multiplexed and (close or not stream.ended)):
            connection.retire()
        send_refusal(stream, refusal, call)


def _late_connect(*, inside: bool) -> Refusal:
    if inside:
        return bad_request("malformed_request", "CONNECT cannot be sent inside a tunnel.")
    # 407 makes a client ask again, and it will then use a new connection.
    return bad_request("late_connect", "CONNECT must be a connection's first request.", 407)
