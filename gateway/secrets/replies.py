"""Masking a reply's head and body, and asking only for replies that can be masked."""

import asyncio
import re
import sys
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gateway.model.body import Trailers
from gateway.model.call import Call, Door
from gateway.model.message import Headers, Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.net.codings import ACCEPTED, CodingError, Decoder
from gateway.secrets import git
from gateway.secrets.body import MaskedBody
from gateway.secrets.decoded import DAMAGED, UNFINISHED, DecodedBody
from gateway.secrets.frames import MaskedSocket
from gateway.secrets.mask import Mask
from gateway.secrets.packed import MessageGate, Watch
from gateway.secrets.scope import cookie_name

_CODINGS = {*ACCEPTED.split(", "), "identity"}
_FRAMING = {"content-length", "content-encoding"}
_S3_SUMS = ("crc32", "crc32c", "crc64nvme", "sha1", "sha256")
_DIGESTS = ("content-digest", "repr-digest", "digest", "content-md5")
_STORAGE_SUMS = ("x-goog-hash", "x-amz-crc32", *(f"x-amz-checksum-{name}" for name in _S3_SUMS))
_OF_CODED_BYTES = (*_FRAMING, *_DIGESTS, *_STORAGE_SUMS, "accept-ranges")
_ARCHIVE = re.compile(r"application/(x-)?(g?zip|tar|gtar|compressed-tar)\b", re.IGNORECASE)
_BINARY = re.compile(
    r"image/(?!svg)|audio/|video/|font/|application/(octet-stream|pdf|wasm|x-git-)", re.IGNORECASE
)
_FILE = re.compile(
    r"\w+/(x-)?(g?zip|g?tar|compressed|bzip|xz|zstd|pdf|octet-stream|java-arc|vnd\.(openxml|oasis))",
    re.IGNORECASE,
)
_PATIENCE = 0.25  # seconds; the site may be waiting for an answer to what it has sent
_UNSIGNED_CODING = re.compile(r"\b(br|deflate)\b", re.IGNORECASE)  # no signature shows these
_AHEAD, _AHEAD_SECONDS = 1024 * 1024, 2  # of a file, searched before its head is sent
_BYTE_RANGE = re.compile(r"bytes[ =]*(?:0-([0-9]{1,18})/([0-9]{1,18})$)?", re.IGNORECASE)


def ask_for_maskable(headers: Headers) -> None:
    """Ranges could fetch an echo a few bytes at a time, and an unknown coding would hide it."""
    if any("bytes" in value.lower() for value in headers.getall("Range", ())):
        headers.popall("Range")
        headers.popall("If-Range", None)
    if "grpc-accept-encoding" in headers:
        headers["grpc-accept-encoding"] = "identity"
    offered = [part for line in headers.getall("Accept-Encoding", ()) for part in line.split(",")]
    known = [part.strip() for part in offered if part.split(";")[0].strip().lower() in _CODINGS]
    if len(known) < len(offered):
        headers["Accept-Encoding"] = ", ".join(known) or "identity"


def without_extensions(call: Call) -> Call:
    """A WebSocket's compressed messages cannot be masked."""
    (headers := Headers(call.headers)).popall("Sec-WebSocket-Extensions", None)
    return call.with_headers(headers)


def strip_head(reply: Reply, cookies: Collection[str]) -> None:
    reply.headers.popall("Accept-Ranges", None)
    if cookies:  # a renewed session cookie is as good as the one that was sent
        for line in reply.headers.popall("Set-Cookie", ()):
            if cookie_name(line) not in cookies:
                reply.headers.add("Set-Cookie", line)


def mask_head(reply: Reply, mask: Mask, on_echo: Callable[[], None]) -> None:
    reply.trailers = partial(_masked_trailers, reply.trailers, mask, on_echo)
    head = "\n".join([reply.phrase, *map("\n".join, reply.headers.items())])
    if mask.text(head) == head:
        return
    on_echo()
    reply.phrase = mask.text(reply.phrase)
    reply.headers = Headers(
        (name, value) if name.lower() in _FRAMING else (mask.text(name), mask.text(value))
        for name, value in reply.headers.items()
    )


def masked_fields(fields: Headers, mask: Mask) -> Headers:
    return Headers((mask.text(name), mask.text(value)) for name, value in fields.items())


def _masked_trailers(trailers: Trailers, mask: Mask, on_echo: Callable[[], None]) -> Headers:
    shown = masked_fields(sent := trailers() or Headers(), mask)
    if list(shown.items()) != list(sent.items()):
        on_echo()
    return shown


async def mask_body(call: Call, reply: Reply, mask: Mask, watch: Watch, *, paid: bool) -> None:
    """A stream's unfinished line waits only briefly for a foreign value's end."""
    headers = reply.headers
    patience = None if "Content-Length" in headers else _PATIENCE
    if reply.channel:
        if any(headers.getall("Sec-WebSocket-Extensions", ())):
            raise _unmaskable(call, "a WebSocket extension that was not offered")
        reply.channel = MaskedSocket(reply.channel, mask, watch)
        return
    media = headers.get("Content-Type", "")
    archive = _ARCHIVE.match(media)
    clone, path = media.startswith(git.CLONE), call.target.path
    binary, deltas = bool(archive or _BINARY.match(media)), clone or git.PACK_FILE.search(path)

    def fitted(whole: Mask) -> Mask:
        fit = whole.distinctive if binary else whole  # a chance match would damage the file
        return fit.with_cores if deltas else fit

    if not (mask := fitted(mask)):
        return
    coding = ",".join(headers.getall("Content-Encoding", ()))
    if archive and not _UNSIGNED_CODING.search(coding):
        coding = ""  # some servers call a .tar.gz a coded tar, and its checksum is of those bytes
    stored = mask.all_foreign and _stored_coding(call, coding)
    if stored in ("gzip", "zstd"):
        coding = ""  # the client counts those bytes, and may resume them. They are an archive.
    obstacle = None
    if is_part(reply):
        if stored in ("br", "deflate") and not paid:  # it would not fit the start, which is decoded
            raise _unmaskable(call, "part of a compressed body")
        obstacle = "part of a body"
    elif headers.get("grpc-encoding", "identity") != "identity":
        obstacle = "compressed gRPC messages"
    elif coding:
        try:
            decoder = Decoder(coding)
        except CodingError:
            obstacle = f"a content coding other than {ACCEPTED}"
        else:
            if not decoder.is_identity:
                forgiven = _forgiven(call, reply, mask, coding)
                reply.source = DecodedBody(reply, decoder, watch.hold_windows, forgiven).read
                _describe_decoded(reply)
    if obstacle and call.method != "HEAD" and reply.status not in (204, 304):
        if not (paid or mask.all_foreign):  # another host was not asked for less
            raise _unmaskable(call, obstacle)
        call.trace.note("masking", f"incomplete: the reply has {obstacle}")
    unwrap = git.as_a_pack() if git.LOOSE_OBJECT.search(path) else None
    if clone:
        unwrap = git.Packets().pack_in
        headers.popall("Content-Length", None)  # the reason for a cut may not fit in it
    gate = MessageGate(mask, watch, unwrap, fitted)
    body = MaskedBody(reply.source, gate, media, git.STEP if clone else sys.maxsize)
    body.patience, body.salvages = patience, paid
    reply.source = git.telling_refusals(body.read) if clone else body.read
    # A payment is settled by its reply's head, so that is never withheld.
    if _FILE.match(media) and not paid:
        await _read_ahead(call, reply, body)


def _describe_decoded(reply: Reply) -> None:
    for name in _OF_CODED_BYTES:
        reply.headers.popall(name, None)
    if "accept-encoding" not in ",".join(reply.headers.getall("Vary", ())).lower():
        reply.headers.add("Vary", "Accept-Encoding")  # a client that offers none gets other bytes
    if reply.status == 206 and _BYTE_RANGE.match(reply.headers.get("Content-Range", "")):
        reply.status, reply.phrase = 200, "OK"  # it is whole, and has another length now
        reply.headers.popall("Content-Range")


def _forgiven(call: Call, reply: Reply, mask: Mask, coding: str) -> tuple[str, ...]:
    """Clients skip a redirect's body, and take a whole message whose gzip was never closed."""
    if call.door is not Door.PROXY or not mask.all_foreign:
        return ()
    if reply.redirects:
        return DAMAGED, UNFINISHED
    return (UNFINISHED,) if reply.framed and coding.lower() == "gzip" else ()


async def _read_ahead(call: Call, reply: Reply, body: MaskedBody) -> None:
    """Only before the head can a refusal say why."""
    start = bytearray()
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(_AHEAD_SECONDS):
                while len(start) < _AHEAD and (piece := await body.read()):
                    start += piece
                    if not body.gate.search:
                        break
    except Refusal as refusal:
        if refusal.reason in ("secret_in_archive", "overloaded"):
            raise replace(refusal, upstream_status=call.transfer.status) from None
        reply.break_off(refusal)
    reply.unread(bytes(start))


def _stored_coding(call: Call, coding: str) -> str:
    """One that the client did not offer is the file's own."""
    name = coding.lower().removeprefix("x-")
    offered = ",".join(call.headers.getall("Accept-Encoding", ())).lower()
    return "" if name in offered else name


def is_part(reply: Reply) -> bool:
    """Some APIs page through records with 206 and units of their own, which cut no value."""
    if reply.status != 206:
        return False
    if "byteranges" in reply.headers.get("Content-Type", "").lower():
        return True
    span = _BYTE_RANGE.match(reply.headers.get("Content-Range", "bytes"))
    return bool(span and not (span[1] and int(span[1]) + 1 == int(span[2])))


def _unmaskable(call: Call, what: str) -> Refusal:
    return Refusal(
        Outcome.ERROR,
        "unmaskable_reply",
        f"{call.target.host} answered with {what}, so an echo of a secret cannot be masked.",
        upstream_status=call.transfer.status,
    )
