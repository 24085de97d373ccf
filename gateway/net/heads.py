"""HTTP/1.1 heads, read and written with their bytes, order and case intact."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

from multidict import CIMultiDict, istr

from gateway.model.message import Headers

RawHeaders = Iterable[tuple[bytes, bytes]]

# RFC 9110 §7.6.1, and what clients mean for the proxy alone.
_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-connection proxy-authenticate proxy-authorization "
    b"proxy-authentication-info te trailer transfer-encoding upgrade".split()
)


def end_to_end(raw: RawHeaders) -> Headers:
    """The headers to pass on. `Doorstep-*` is dropped so that neither side can forge it."""
    headers: Headers = CIMultiDict()
    named: list[bytes] = []
    for name, value in raw:
        if kept := _passed_on(name) if len(name) < 100 else _passed_on.__wrapped__(name):
            headers.add(kept, value.decode("utf-8", "surrogateescape"))
        elif name.lower() == b"connection":
            named += value.split(b",")
    for name in named:
        headers.popall(name.strip().decode("latin-1"), None)
    return headers


@lru_cache(maxsize=1024)
def _passed_on(name: bytes) -> istr | None:
    lower = name.lower()
    dropped = lower in _HOP_BY_HOP or lower.startswith(b"doorstep-")
    return None if dropped else istr(name.decode("latin-1"))


def head_size(raw: Sequence[tuple[bytes, bytes]]) -> int:
    return sum(map(len, chain.from_iterable(raw))) + 4 * len(raw)


def serialise(start_line: str, headers: Headers) -> bytes:
    text = "\r\n".join([start_line, *map(": ".join, headers.items()), "\r\n"])
    lines = len(headers) + 2
    if text.count("\n") != lines or text.count("\r") != lines or "\0" in text:
        raise ValueError("a header holds a line break or NUL")
    return text.encode("utf-8", "surrogateescape")


def chunk(data: bytes) -> bytes:
    """One chunk of RFC 9112 §7.1; for b"" it is the last."""
    return b"%x\r\n%b\r\n" % (len(data), data)
