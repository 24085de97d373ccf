"""Sending a request to its site, exactly once and exactly as given."""

import re
import time
from collections.abc import Callable
from functools import partial

from aiohttp import StreamReader
from aiohttp.http import RawResponseMessage

from gateway.model.body import nothing
from gateway.model.caller import Caller
from gateway.model.exhaustion import MORE_FILES, descriptors
from gateway.model.message import Headers, Reply, Request, Transfer
from gateway.model.outcome import Outcome, Refusal
from gateway.model.shares import Shares
from gateway.net import heads
from gateway.net.byte_stream import ByteStream
from gateway.net.dial import Dialer, failure, proxy_credentials
from gateway.net.http1 import Disconnected, Http1Connection, bad_reply
from gateway.policy.schema import Settings
from gateway.policy.schema.network import Address

# Sites tie some state to a connection (NTLM, say), so no two callers ever share one.
_Key = tuple[str, str | None, str, str, int, tuple[Address, ...], str | None]
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")
_GATEWAY = Caller("-")  # for its own requests, such as for an OAuth token
_IDLE_SECONDS = 30  # below most servers' own limit, so that few go stale in our hands
_SAFE_METHODS = frozenset({"GET", "HEAD", "OPTIONS"})
_FRESH_SECONDS = 2  # a request that cannot be repeated takes only a connection this recent


class StaleConnection(Refusal):
    """A kept connection was closed under a request. The site may or may not have seen it."""


def is_repeatable(request: Request) -> bool:
    return request.method in _SAFE_METHODS and not request.body


class Upstream:
    """The client for sites, with its pool of idle connections."""

    def __init__(self, settings: Callable[[], Settings]) -> None:
        self._settings = settings
        self.dialer = Dialer(settings)
        self._idle: dict[_Key, list[Http1Connection]] = {}
        self._idle_count = 0
        self._generation = 0
        self._network = settings().network
        # A request for robots.txt, or one that pays, can outlive its client's connection.
        self._in_use = Shares(lambda: descriptors().sites, 7, "connections to sites", MORE_FILES)

    def follow_policy(self) -> None:
        if self._network != (network := self._settings().network):
            self._network = network
            self.reset()

    def reset(self) -> None:
        """Drop kept connections, which passed a guard and a trust list that may have changed."""
        self._generation += 1
        self.dialer.reset_trust()
        self._expire(0)

    async def sweep(self) -> None:
        self._expire(min(_IDLE_SECONDS, self._settings().limits.keep_alive))

    async def send(
        self,
        request: Request,
        transfer: Transfer | None = None,
        caller: Caller = _GATEWAY,
        *,
        fresh: bool = False,
        at: tuple[Address, ...] = (),
    ) -> Reply:
        """Send `request`, which must have a Host, or open its tunnel. If `fresh`, dial anew.

        `at` names addresses that the caller has been granted. They skip the guard and any proxy.
        """
        transfer, began = transfer or Transfer(), time.perf_counter()
        proxy = caller.upstream_proxy or next(iter(self._settings().network.proxy), None)
        proxy = None if at else proxy
        lease = self._in_use.lease(caller.agent, 1)
        try:
            if request.method == "CONNECT":
                stream = await self.dialer.connect(
                    request.target, proxy, ByteStream, at, tunnel=True
                )
                transfer.attempts_sent += 1
                reply = Reply(200, "", Headers(), nothing, channel=stream, closers=[stream.close])
            else:
                target = request.target
                key = (
                    caller.principal,
                    caller.session,
                    target.scheme,
                    target.host,
                    target.port,
                    at,
                    proxy,
                )
                reply = await self._exchange(request, transfer, key, fresh or transfer.met_stale)
                transfer.status = reply.status
        except BaseException:
            lease.release()
            raise
        finally:
            transfer.upstream_seconds += time.perf_counter() - began
        reply.closers.insert(0, lease.release)
        return reply

    async def _exchange(
        self, request: Request, transfer: Transfer, key: _Key, fresh: bool
    ) -> Reply:
        target, (at, proxy), generation = request.target, key[-2:], self._generation
        head = _request_head(request, proxy)
        kept = None if fresh else self._take(key, is_repeatable(request))
        try:
            link = (
                await self.dialer.connect(target, proxy, Http1Connection, at)
                if kept is None
                else kept
            )
            try:
                limits = self._settings().limits
                reply = _reply(request, link, *await link.exchange(request, transfer, head, limits))
            except BaseException:
                link.discard()
                raise
        except Disconnected:
            transfer.met_stale = kept is not None
            fault = StaleConnection if transfer.met_stale else Refusal
            raise fault(
                Outcome.ERROR, "no_reply", f"{target.host} hung up without a reply."
            ) from None
        if not reply.channel:
            reply.closers.append(partial(self._put_back, key, link, generation))
        return reply

    def _take(self, key: _Key, repeatable: bool) -> Http1Connection | None:
        links = self._idle.get(key)
        while links and (repeatable or time.monotonic() - links[-1].idle_since < _FRESH_SECONDS):
            link = links.pop()
            self._idle_count -= 1
            if link.reusable:
                return link
            link.discard()
        return None

    def _put_back(self, key: _Key, link: Http1Connection, generation: int) -> None:
        if not link.reusable or generation != self._generation:
            link.discard()
            return
        if self._idle_count >= descriptors().idle:
            self._expire(_FRESH_SECONDS)
        link.idle_since = time.monotonic()
        self._idle.setdefault(key, []).append(link)
        self._idle_count += 1

    def _expire(self, age: float) -> None:
        """Close connections idle for `age`, and the oldest of the rest down to half the cap."""
        cutoff = time.monotonic() - age
        kept = [(key, link) for key, links in self._idle.items() for link in links]
        kept.sort(key=lambda entry: entry[1].idle_since)
        surplus = len(kept) - descriptors().idle // 2
        self._idle, self._idle_count = {}, 0
        for index, (key, link) in enumerate(kept):
            if index < surplus or link.idle_since <= cutoff or not link.reusable:
                link.close()
            else:
                self._idle.setdefault(key, []).append(link)
                self._idle_count += 1


def _request_head(request: Request, proxy: str | None) -> bytes:
    """Framing comes from the body itself, whatever the headers claim."""
    headers = Headers(request.headers)
    if request.body is None:
        headers.popall("Content-Length", None)
    elif request.body.length is None:
        headers.popall("Content-Length", None)
        headers["Transfer-Encoding"] = "chunked"
    elif headers.get("Content-Length") != str(request.body.length):
        headers["Content-Length"] = str(request.body.length)
    if request.upgrade:
        headers["Connection"], headers["Upgrade"] = "Upgrade", request.upgrade
    where = request.target.raw
    if proxy and request.target.scheme == "http":
        where = request.target.url
        if credentials := proxy_credentials(proxy):
            headers["Proxy-Authorization"] = credentials
    return heads.serialise(f"{request.method} {where} HTTP/1.1", headers)


def _reply(
    request: Request, link: Http1Connection, message: RawResponseMessage, payload: StreamReader
) -> Reply:
    host, status = request.target.host, message.code
    codings = [value.strip().lower() for value in message.headers.getall("Transfer-Encoding", ())]
    headers = heads.end_to_end(message.raw_headers)
    lengths = headers.getall("Content-Length", ())
    if codings not in ([], ["chunked"]) or len(lengths) + len(codings) > 1:  # RFC 9112 §6.3
        raise bad_reply(f"The length of the reply from {host} is ambiguous.")
    if _CONTROL.search(message.reason):
        raise bad_reply(f"The status line from {host} is not valid HTTP/1.1.")
    if status == 407:  # relayed, it would read as the gateway's own demand for a token
        detail = f"{host}, or a proxy before it, asked for proxy credentials."
        raise failure("upstream_proxy", detail, "Check network.proxy.")
    if status == 101:
        if not (request.upgrade and link.upgraded and link.is_connected()):
            raise bad_reply(f"{host} switched protocols unasked.")
        pipe = ByteStream.take_over(link)
        link.set_parser(pipe, None)
        link.read_timeout = None
        link.start_timeout()
        return Reply(101, message.reason, headers, nothing, channel=pipe, closers=[pipe.close])
    framed = bool(codings or lengths)
    source = partial(link.read_body, payload, framed=framed)
    return Reply(status, message.reason, headers, source, framed=framed)
