"""Reading a proxied request: who sent it, where it goes and what it carries."""

import asyncio
from collections.abc import Callable

from aiohttp import HttpVersion11, web
from aiohttp.http import HttpProcessingError

from gateway.doors.problems import badly_framed
from gateway.doors.proxy.connection import ConnectionInfo
from gateway.model.body import Body
from gateway.model.message import Request
from gateway.model.outcome import Refusal, bad_request
from gateway.model.shares import Lease
from gateway.model.target import DEFAULT_PORTS, Target, split_authority, split_url
from gateway.net import heads

_FROM_A_PAGE = ("Accept", "Accept-Language", "Origin", "Referer")


def target_of(request: web.BaseRequest, info: ConnectionInfo) -> Target:
    raw, inside = request.raw_path, info.target
    if "#" in raw:  # servers differ on whether it ends the path
        raise bad_request("bad_url", "A request's target cannot hold '#'.")
    if inside and (raw.startswith("/") or (raw == "*" and request.method == "OPTIONS")):
        return Target.of(inside.scheme, inside.host, inside.port, raw)
    scheme, authority, rest = split_url(raw)
    return Target.of(scheme, *split_authority(authority, DEFAULT_PORTS[scheme]), rest)


def names_agree(target: Target, server_name: str | None) -> bool:
    # Some load tools put the port in the name.
    return not server_name or _points_at(server_name, target, target.port)


def mismatch(what: str, target: Target) -> Refusal:
    detail = f"The {what} does not match the CONNECT target, {target.authority}."
    return bad_request("host_mismatch", detail)


def refuse_background(request: web.BaseRequest) -> None:
    """Only the browser itself asks for something that is no navigation and has no initiator.

    A page cannot set a `Sec-` field, so this holds for any host, and for a
    service that a later Chromium adds. Plain HTTP has no such fields, but whatever a page asks for
    has one of `_FROM_A_PAGE`.
    """
    fields = request.headers
    if site := fields.get("Sec-Fetch-Site"):
        own = site == "none" and fields.get("Sec-Fetch-Mode") == "no-cors"
    else:
        own = not any(name in fields for name in _FROM_A_PAGE)
    if own:
        detail = "No page asked for this. A browser's own requests are not sent."
        raise bad_request("browser_background", detail, 403)


def check_agreement(target: Target, request: web.BaseRequest, info: ConnectionInfo) -> None:
    """Policy judges one host, so nothing in the request may steer a shared server to another."""
    inside = info.target
    given, *more = request.headers.getall("Host", [""])
    if more:  # RFC 9112 §3.2
        raise bad_request("malformed_request", "The request has more than one Host header.")
    if inside:
        if (target.scheme, target.host, target.port) != (inside.scheme, inside.host, inside.port):
            raise mismatch("request's target", inside)
        if given and not _points_at(given, target, DEFAULT_PORTS[target.scheme]):
            raise mismatch("Host header", inside)
        if not names_agree(inside, info.server_name):
            raise mismatch("TLS server name", inside)


def _points_at(authority: str, target: Target, default_port: int) -> bool:
    try:
        return split_authority(authority, default_port) == (target.host, target.port)
    except Refusal:
        return False


def request_of(request: web.BaseRequest, target: Target, lease: Callable[[], Lease]) -> Request:
    """`lease` counts a body that has yet to arrive against its agent's share of memory."""
    given, headers, body = request.headers, heads.end_to_end(request.raw_headers), None
    host = given.get("Host", "")
    usable = host and host.isascii() and _points_at(host, target, DEFAULT_PORTS[target.scheme])
    if not usable:  # RFC 9112 §3.2.2
        headers["Host"] = target.authority
    if "Transfer-Encoding" in given:
        if [value.strip().lower() for value in given.getall("Transfer-Encoding")] != ["chunked"]:
            raise bad_request("malformed_request", "Only `Transfer-Encoding: chunked` is relayed.")
        if request.version != HttpVersion11:  # RFC 9112 §6.1
            raise bad_request("malformed_request", "HTTP/1.0 has no Transfer-Encoding.")
        body = _streamed(request, None, lease())
    elif (length := request.content_length) is not None:
        if request.content.is_eof():
            body = Body.of(request.content.read_nowait())
        else:
            body = _streamed(request, length, lease())
    # Any other protocol, such as h2c, would carry requests that the pipeline never sees.
    upgrade = given.get("Upgrade", "")
    asked = upgrade.lower() == "websocket" and "upgrade" in given.get("Connection", "").lower()
    websocket = upgrade if asked and not request.body_exists else None
    return Request.of(request.method, target, headers, body, websocket)


def _streamed(request: web.BaseRequest, length: int | None, lease: Lease) -> Body:
    waiting = request.headers.get("Expect", "").lower() == "100-continue"
    lock = asyncio.Lock()  # an upload that was just cancelled may not have let go yet

    async def read() -> bytes:
        nonlocal waiting
        # Only now, so that a refusal comes before the upload.
        if waiting and request.transport and not request.writer.output_size:
            waiting = False
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        try:
            async with lock:
                return await request.content.readany()
        except (web.RequestPayloadError, HttpProcessingError):
            raise badly_framed() from None

    return Body(read, length, lease)
