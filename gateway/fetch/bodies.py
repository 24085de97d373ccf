"""Reading a whole body, and refusing early what is too large or is not text."""

import asyncio
import io
from collections.abc import Callable

from gateway.fetch.extract.document import SNIFF, Media, is_unstated, media_of, media_type
from gateway.model.message import Reply
from gateway.model.outcome import Outcome, Refusal
from gateway.net.codings import CodingError, Decoder
from gateway.policy.schema.fetch import Fetch
from gateway.secrets.decoded import UNFINISHED, CodingFault

REDIRECTS = {301, 302, 303, 307, 308}
_MUST_CLOSE = (b"div", b"article", b"main", b"section", b"table")
_SLICE = 256 * 1024
_NO_RETRY = (
    "You have no content. Do not guess or invent what it says. Fetching it again will not help: "
    "tell your user what `detail` says."
)


def unusable(reason: str, detail: str, status: int, mend: str | None = None) -> Refusal:
    """The site answered, but with nothing that fetch can give as text."""
    note = None if reason == "cut_off" else _NO_RETRY
    return Refusal(
        Outcome.ERROR, reason, detail, mend, source="site", upstream_status=status, note=note
    )


async def read_body(
    reply: Reply,
    limits: Fetch,
    paid: bool,
    hold: Callable[[int], None],
    body: io.BytesIO,
    any_type: bool = False,
) -> None:
    """Decompress into `body`, which keeps what came if this fails. `hold` is told each size."""
    setting = "max_paid_size" if paid else "max_size"
    limit: int = getattr(limits, setting)
    too_large = unusable(
        "too_large",
        f"The page is larger than the limit of {limit} bytes (fetch.{setting}).",
        reply.status,
        f"Raise fetch.{setting}, or download it through the proxy.",
    )
    content_type = reply.headers.get("Content-Type", "")
    picky = not (paid or any_type)
    sniffing = picky and is_unstated(content_type)
    if picky and not sniffing:
        _require_text(reply, b"")
    declared = reply.headers.get("Content-Length", "")
    if not paid and declared.isdecimal() and (len(declared) > 18 or int(declared) > limit):
        raise too_large
    try:
        decoder = Decoder(", ".join(reply.headers.getall("Content-Encoding", ())), limit)
        windows = 0
        while data := await reply.read():
            decoder.push(data)
            while piece := await decoder.pull():
                grown = max(0, decoder.memory - windows)
                hold(len(piece) + grown)
                windows += grown
                body.write(piece)
                if sniffing and body.tell() >= SNIFF:
                    sniffing = False
                    _require_text(reply, body.getvalue()[:SNIFF])
            if decoder.overflowed:
                raise too_large
    except CodingError as error:
        raise unusable("bad_encoding", str(error), reply.status) from None
    except CodingFault as fault:  # the mask decoded it first
        reason = "cut_off" if fault.reason == UNFINISHED else "bad_encoding"
        raise unusable(reason, fault.detail, reply.status) from None
    if not decoder.complete or reply.status == 206:
        raise unusable("cut_off", "The site sent only a part of the page.", reply.status)
    if sniffing:
        _require_text(reply, body.getvalue())
    unsure = not (reply.framed or paid or "Content-Encoding" in reply.headers)
    if unsure and reply.verdict.outcome is Outcome.OK:
        is_page = media_of(content_type, body.getvalue()[:SNIFF]) is Media.HTML
        if is_page and await asyncio.to_thread(_stops_midway, body.getvalue()):
            raise unusable("cut_off", "The page stops in the middle of its markup.", reply.status)


def _stops_midway(page: bytes) -> bool:
    """A page may leave out `</body>` and `</html>`, but not these end tags as well."""
    if not _count(b"<html", page) or _count(b"</html", page) or _count(b"</body", page):
        return False
    return any(_count(b"<" + tag, page) > _count(b"</" + tag, page) for tag in _MUST_CLOSE)


def _count(text: bytes, page: bytes) -> int:
    """In any case. A slice at a time, so that it neither copies the page nor keeps the GIL."""
    starts = range(0, len(page), _SLICE)
    return sum(page[at : at + _SLICE + len(text) - 1].lower().count(text) for at in starts)


def _require_text(reply: Reply, start: bytes) -> None:
    content_type = reply.headers.get("Content-Type", "")
    if media_of(content_type, start) is None:
        raise unusable(
            "unsupported_type",
            f"The reply is {media_type(content_type) or 'binary data'}. "
            "Fetch reads HTML, Markdown, JSON, plain text, PDF, docx, xlsx, pptx and pictures.",
            reply.status,
            "Download it through the proxy.",
        )
