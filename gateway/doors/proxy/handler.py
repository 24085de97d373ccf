"""One request on the agents' port: proxy it, or hand it to the API."""

import dataclasses
import socket
from typing import Any, cast
from urllib.parse import urlsplit

from aiohttp import web

from gateway.auth.refusals import Unauthenticated
from gateway.doors.problems import problem_response
from gateway.doors.proxy.connection import Connection, head_too_large
from gateway.doors.proxy.reading import (
    check_agreement,
    exchange_of,
    proxy_token,
    refuse_background,
    target_of,
)
from gateway.doors.proxy.relay import Sent, refuse_if_replaced, relay
from gateway.model.caller import Caller
from gateway.model.exchange import Door, Exchange, Headers
from gateway.model.outcome import Outcome, Refusal, bad_request
from gateway.model.target import DEFAULT_PORTS, Target
from gateway.net import heads
from gateway.services import Services

NOBODY = Caller("-")


class RequestHandler:
    def __init__(self, services: Services, api: web.Server) -> None:
        self._services = services
        self._api = api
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
            return await self._services.callers.authenticate(token)
        except Refusal as refusal:
            if refusal.status == 401:
                refusal.status = 407
            if token:  # browsers always ask once with none
                known = refusal.caller if isinstance(refusal, Unauthenticated) else None
                self.record(
                    Exchange(known or NOBODY, Door.PROXY, method, target, Headers()), refusal
                )
            raise

    def record(self, ex: Exchange, refusal: Refusal) -> None:
        """Record a request that was refused before the pipeline."""
        ex.refusal, ex.verdict = refusal, refusal.verdict
        self._services.pipeline.record(ex)

    def malformed(self, refusal: Refusal) -> None:
        self._services.metrics.malformed.labels(refusal.reason).inc()

    async def __call__(self, request: web.BaseRequest) -> web.StreamResponse:
        connection = cast(Connection, request.protocol)
        route, limits = connection.route, connection.limits
        try:
            if len(request.raw_path) + heads.head_size(request.raw_headers) > limits.head_size:
                raise head_too_large(limits)
            if request.method == "CONNECT":
                raise _late_connect(inside=route.target is not None)
            direct = route.target is None and request.raw_path.startswith(("/", "*"))
            if route.private:
                refuse_background(request)
            target = None if direct else target_of(request, route)
        except Refusal as refusal:
            self.malformed(refusal)
            return self._refuse(request, refusal, None, close=True)
        if target and not self.is_own(target, connection.sockname):
            return await self._proxy(request, connection, target)
        if route.private:
            detail = "A browser session cannot reach the gateway's own port."
            return self._refuse(request, Refusal(Outcome.DENIED, "private_address", detail), None)
        return await self._api.request_handler(request)

    async def _proxy(
        self, request: web.BaseRequest, connection: Connection, target: Target
    ) -> web.StreamResponse:
        route, services, ex = connection.route, self._services, None
        idle = services.rt.settings.limits.idle_timeout
        if route.refused:
            return self._refuse(request, *route.refused, close=True)
        try:
            if route.caller:
                caller = route.caller()
            else:
                given = request.headers.get("Proxy-Authorization")
                caller = await self.authenticate(given, request.method, target)
            ex = exchange_of(request, caller, target, services.body_budget)
            connection.charge_to(caller.agent)
            check_agreement(ex, request, route)
        except Refusal as refusal:
            if ex:
                self.record(ex, refusal)
            return self._refuse(request, refusal, ex, close=refusal.status == 400)
        if not (transport := request.transport):
            return Sent(False)
        unwatch = services.callers.watch(caller, transport.abort, on_pause=True)
        try:
            async with services.pipeline.open(ex) as reply:
                refuse_if_replaced(ex, reply)
                return await relay(
                    request, ex, reply, idle, keep_alive=not services.rt.draining.is_set()
                )
        except Refusal as refusal:
            if request.writer.output_size:
                return Sent(False)
            if refusal.status == 401:  # that would read as the site's own demand
                return self._refuse(
                    request, dataclasses.replace(refusal, status=403), ex, close=True
                )
            return self._refuse(request, refusal, ex)
        finally:
            unwatch()
            if ex.body:
                ex.body.release()

    def _refuse(
        self, request: web.BaseRequest, refusal: Refusal, ex: Exchange | None, close: bool = False
    ) -> web.StreamResponse:
        response = problem_response(refusal, ex)
        if close or not request.content.is_eof() or self._services.rt.draining.is_set():
            response.force_close()
        return response


def _late_connect(*, inside: bool) -> Refusal:
    if inside:
        return bad_request("malformed_request", "CONNECT cannot be sent inside a tunnel.")
    # 407 makes a client ask again, and it will then use a new connection.
    return bad_request("late_connect", "CONNECT must be a connection's first request.", 407)
