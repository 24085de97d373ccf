"""One request on the agents' port: proxy it, or hand it to the API."""

import asyncio
import socket
from dataclasses import replace
from functools import partial
from typing import Any, cast
from urllib.parse import urlsplit

from aiohttp import web

from gateway.auth.callers import Callers
from gateway.auth.refusals import Unauthenticated
from gateway.doors.problems import problem_response
from gateway.doors.proxy.connection import Connection, head_too_large
from gateway.doors.proxy.reading import (
    check_agreement,
    refuse_background,
    request_of,
    target_of,
)
from gateway.doors.proxy.relay import Sent, refuse_if_replaced, relay
from gateway.doors.tokens import proxy_token
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Request
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.shares import Shares
from gateway.model.target import DEFAULT_PORTS, Target
from gateway.net import heads
from gateway.pipeline.runner import Pipeline
from gateway.policy.source import PolicySource
from gateway.util.metrics import Metrics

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
        self._body_budget, self._draining, self.api = body_budget, draining, api
        self._malformed = metrics.counter(
            "malformed_requests_total", "Requests too broken to judge.", "reason"
        )
        self._own: set[tuple[str, int]] = set()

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

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        info, limits = connection.info, connection.limits
        try:
            if len(request.raw_path) + heads.head_size(request.raw_headers) > limits.head_size:
                raise head_too_large(limits)
            if request.method == "CONNECT":
                raise _late_connect(inside=info.target is not None)
            direct = info.target is None and request.raw_path.startswith(("/", "*"))
            if info.private:
                refuse_background(request)
            target = None if direct else target_of(request, info)
        except Refusal as refusal:
            self.malformed(refusal)
            return self._refuse(request, refusal, None, close=True)
        if target and not self.is_own(target, connection.sockname):
            return await self._proxy(request, connection, target)
        if info.private:
            detail = "A browser session cannot reach the gateway's own port."
            return self._refuse(request, Refusal(Outcome.DENIED, "private_address", detail), None)
        return await self.api.request_handler(request)

    async def _proxy(
        self, request: web.BaseRequest, connection: Connection, target: Target
    ) -> web.StreamResponse:
        info, call = connection.info, None
        idle = self._policy.settings.limits.idle_timeout
        if info.refused:
            return self._refuse(request, *info.refused, close=True)
        try:
            if info.caller:
                caller = info.caller()
            else:
                given = request.headers.get("Proxy-Authorization")
                caller = await self.authenticate(given, request.method, target)
            lease = partial(self._body_budget.lease, caller.agent)
            call = Call(caller, Door.PROXY, request_of(request, target, lease))
            connection.charge_to(caller.agent)
            check_agreement(target, request, info)
        except Refusal as refusal:
            if call:
                self._pipeline.refused(call, refusal)
            return self._refuse(request, refusal, call, close=refusal.status == 400)
        if not (transport := request.transport):
            return Sent(False)
        unwatch = self._callers.watch(caller, transport.abort, on_pause=True)
        try:
            async with self._pipeline.open(call) as reply:
                refuse_if_replaced(call, reply)
                keep_alive = not self._draining.is_set()
                return await relay(request, call, reply, idle, keep_alive=keep_alive)
        except Refusal as refusal:
            if request.writer.output_size:
                return Sent(False)
            if refusal.status == 401:  # that would read as the site's own demand
                return self._refuse(request, replace(refusal, status=403), call, close=True)
            return self._refuse(request, refusal, call)
        finally:
            unwatch()
            if call.request.body:
                call.request.body.release()

    def _refuse(
        self, request: web.BaseRequest, refusal: Refusal, call: Call | None, close: bool = False
    ) -> web.StreamResponse:
        response = problem_response(refusal, call)
        if close or not request.content.is_eof() or self._draining.is_set():
            response.force_close()
        return response


def _late_connect(*, inside: bool) -> Refusal:
    if inside:
        return bad_request("malformed_request", "CONNECT cannot be sent inside a tunnel.")
    # 407 makes a client ask again, and it will then use a new connection.
    return bad_request("late_connect", "CONNECT must be a connection's first request.", 407)
