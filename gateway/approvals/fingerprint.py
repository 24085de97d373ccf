"""What makes two requests the same one.

Clients change a few things each time they send a request again: a multipart boundary, a trace id.
Those are left out, and everything else is bound.
"""

import hashlib
import re

from gateway.model.message import ReadHeaders

_MULTIPART = re.compile(r'(?i:multipart/form-data; ?boundary=)("?)([\w\'+./=:-]{1,70})\1', re.ASCII)
_PER_SEND = frozenset(
    {
        *("content-length", "date", "expect", "idempotency-key", "x-idempotency-key"),
        *("traceparent", "tracestate", "baggage", "sentry-trace", "x-amzn-trace-id"),
        *("request-id", "x-request-id", "x-correlation-id", "x-client-request-id"),
        *("x-stainless-retry-count", "amz-sdk-invocation-id", "amz-sdk-request"),
    }
)
_MOST_UNBOUND = 512  # characters in all, so that these headers cannot carry a second message


def multipart_pieces(headers: ReadHeaders, body: bytes) -> list[bytes] | None:
    """A form's body cut at its boundary; None unless every server would cut it the same way."""
    declared = _MULTIPART.fullmatch(", ".join(headers.getall("Content-Type", ())))
    if not declared or "Content-Encoding" in headers:
        return None
    first, *parts = pieces = body.split(b"--" + declared[2].encode())
    if first or not parts or parts.pop() not in (b"--", b"--\r\n"):
        return None
    whole = all(part.startswith(b"\r\n") and part.endswith(b"\r\n") for part in parts)
    return pieces if whole else None


def body_digest(headers: ReadHeaders, body: bytes) -> str:
    pieces = multipart_pieces(headers, body)
    if pieces is None:
        return hashlib.sha256(body).hexdigest()
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(len(piece).to_bytes(8) + piece)
    return f"multipart:{digest.hexdigest()}"


def fingerprint(headers: ReadHeaders, body: bytes) -> list[object]:
    digest = body_digest(headers, body)
    fields = sorted(((name.lower(), value) for name, value in headers.items()), key=lambda f: f[0])
    loose = sum(len(value) for name, value in fields if name in _PER_SEND) <= _MOST_UNBOUND
    left_out = _PER_SEND if loose else frozenset()
    if digest.startswith("multipart:"):
        left_out |= {"content-type"}
    return [digest, *(field for field in fields if field[0] not in left_out)]
