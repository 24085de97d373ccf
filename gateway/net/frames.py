"""Reading and writing a WebSocket's frames (RFC 6455 §5)."""

import sys
import textwrap
from typing import NamedTuple

from gateway.model.outcome import Refusal

FIN, _CONTROL, _RESERVED, _MASKED = 0x80, 0x08, 0x70, 0x80
_POLICY_VIOLATION = 1008  # a close code
_LENGTH_BYTES = {126: 2, 127: 8}


class FrameHead(NamedTuple):
    """What stands before a frame's payload."""

    first: int  # byte
    length: int
    mask: bytes  # empty in a site's frames

    @property
    def final(self) -> bool:
        return bool(self.first & FIN)

    @property
    def control(self) -> bool:
        return bool(self.first & _CONTROL)

    @property
    def opcode(self) -> int:
        return self.first & 0x0F


def take_head(data: bytearray, extension_bits: int = 0) -> FrameHead | None:
    """None if more is needed, which for a control frame is all of it. Raises ValueError."""
    if len(data) < 2:
        return None
    first, code = data[0], data[1] & ~_MASKED
    if first & _RESERVED & ~extension_bits or (first & _CONTROL and code > 125):
        raise ValueError
    mask_at = 2 + _LENGTH_BYTES.get(code, 0)
    end = mask_at + (4 if data[1] & _MASKED else 0)
    if len(data) < end + (code if first & _CONTROL else 0):
        return None
    length = int.from_bytes(data[2:mask_at]) if code > 125 else code
    head = FrameHead(first, length, bytes(data[mask_at:end]))
    del data[:end]
    return head


class FrameEnds:
    """Follows frames that pass, to tell where one more could be put in."""

    def __init__(self) -> None:
        self._unread, self._left = bytearray(), 0

    @property
    def reached(self) -> bool:
        return not (self._unread or self._left)

    def follow(self, data: bytes) -> None:
        self._unread += data
        try:
            while len(self._unread) >= self._left:
                del self._unread[: self._left]
                self._left = 0
                if not (head := take_head(self._unread, _RESERVED)):
                    return
                self._left = head.length
        except ValueError:
            self._left = sys.maxsize
        self._left -= len(self._unread)
        self._unread.clear()


def refusal_frame(why: Refusal) -> bytes:
    """The last frame of a socket that the gateway cuts off."""
    named = " ".join(filter(None, (why.reason, why.approval_id)))
    return close_frame(_POLICY_VIOLATION, f"Doorstep: {named}. {why.detail}")


def close_frame(code: int, reason: str) -> bytes:
    """As a site would send it, with as much of `reason` as fits."""
    fitting = textwrap.shorten(reason, 123, placeholder="...").encode("ascii", "replace")
    return make_frame(FIN | _CONTROL, code.to_bytes(2) + fitting)


def make_frame(first: int, payload: bytes) -> bytes:
    size = len(payload)
    code = size if size < 126 else 126 if size < 65536 else 127
    extended = size.to_bytes(_LENGTH_BYTES[code]) if code > 125 else b""
    return bytes((first, code)) + extended + payload
