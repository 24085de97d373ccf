"""Undoing a body's content codings (RFC 9110 §8.4) and character set.

A few bytes can decode to gigabytes, or to nothing at great cost: empty frames, members and blocks.
So decoding goes in steps, each bounded in what it reads and in what it gives, and a body that
takes far more work than its content accounts for is refused.
"""

import asyncio
import re
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from weakref import WeakKeyDictionary

import brotli
from isal import igzip_lib
from w3lib.encoding import html_to_unicode

from gateway.util.zstd import zstd

ACCEPTED = "gzip, deflate, br, zstd"
"""An `Accept-Encoding` value that names every coding that `Decoder` can undo."""

_MOST_LAYERS = 3
# Servers put a character set or a MIME encoding here by mistake, and browsers pass over it.
_NO_CODING = re.compile(
    r"|identity|none|null|false|binary|[78]bit|plain|text(?:/\w+)?|chunked"
    r"|utf-?(?:8|16)|(?:us-)?ascii|iso-?8859-\d+|(?:windows-|cp)\d+|latin-?1|gbk|gb2312"
)
# Work is counted in bytes read by a layer. The dearest, empty frames, take under 1 µs each.
_SLICE = 4096  # in one step
_BURST = 8192  # before other traffic has the event loop
_QUICK = 0.0002  # seconds; filler that is mixed with content makes a step take longer
_GIVEN_PER_READ = 16  # giving this many bytes counts as reading one
_FREE_WORK = 256 * 1024  # for each layer; a zstd block gives nothing until its 128 KiB are in
_WORK_PER_BYTE = 8  # of content; enough for a gzip member around each heartbeat of a stream
_ZSTD_BITS = 23  # RFC 9659 allows a window of 8 MiB
_ZSTD_WINDOW: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_BITS}
_BROTLI_ON_THE_LOOP = 2**21  # the largest window
_threads = ThreadPoolExecutor(4, "brotli")
_locks: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()
_DAMAGE: tuple[Any, ...] = (igzip_lib.IsalError, brotli.error, zstd.ZstdError)


class CodingError(ValueError):
    """The coding is unknown or the body is damaged. The message holds no text from the site."""


class _Frames:
    """gzip, deflate and zstd, whose decompressors share an interface."""

    def __init__(self, coding: str) -> None:
        self._coding = coding
        self._frame: Any = None
        self._start = b""
        self._padding = False
        self._window = 2 ** (_ZSTD_BITS if coding == "zstd" else 15)
        self.memory = 0
        self.complete = self.slow = False

    def pieces(self, data: bytes, step: int) -> Iterator[bytes]:
        while not self._padding:
            if self._frame is None:
                data, self._start = self._start + data, b""
                if len(data) < 2:
                    self._start = data
                    return
                if self.complete and not self._continues(data):
                    self._padding = True  # browsers ignore what follows the last frame
                    return
                self._frame, self.complete = self._open(data), False
            piece = self._frame.decompress(data, step)
            data, self.memory = b"", min(self.memory + len(piece), self._window)
            if self._frame.eof:
                data, self._frame, self.complete = self._frame.unused_data, None, True
            yield piece
            if self._frame is not None and self._frame.needs_input and len(piece) < step:
                return

    def _continues(self, data: bytes) -> bool:
        return self._coding == "zstd" or (self._coding == "gzip" and data[:2] == b"\x1f\x8b")

    def _open(self, start: bytes) -> Any:
        if self._coding == "zstd":
            return zstd.ZstdDecompressor(options=_ZSTD_WINDOW)
        if self._coding == "gzip":
            return igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_GZIP)
        # RFC 9110 §8.4.1.2: some servers send deflate without its zlib wrapper.
        wrapped = start[0] & 0x0F == 8 and int.from_bytes(start[:2]) % 31 == 0
        form = igzip_lib.DECOMP_ZLIB if wrapped else igzip_lib.DECOMP_DEFLATE
        return igzip_lib.IgzipDecompressor(form)


class _Brotli:
    """The library may fill its whole window in one call, however little it is asked to give."""

    def __init__(self, limit: int) -> None:
        self._stream = brotli.Decompressor()
        self._most_bits = max(18, (limit + 16).bit_length())
        self._window = 0
        self.memory = 0
        self.complete = self.slow = False

    def pieces(self, data: bytes, step: int) -> Iterator[bytes]:
        if not self._window:
            data = self._narrowed(data)
            yield b""  # `slow` is known from here on
        while not self.complete:
            output = self._stream.process(data, output_buffer_limit=step)
            data, self.complete = b"", self._stream.is_finished()
            ahead = len(output) >= step and not self.complete
            self.memory = self._window if ahead else min(self.memory + len(output), self._window)
            for start in range(0, len(output) or 1, step):  # the library's limit is a loose one
                yield output[start : start + step]
            if not output and self._stream.can_accept_more_data():
                return

    def _narrowed(self, start: bytes) -> bytes:
        """Any window that holds `limit` bytes decodes those bytes alike (RFC 7932 §4, §9.1)."""
        bits = 17 + (start[0] >> 1 & 7 if start[0] & 1 else 0)  # 17 stands for any smaller, too
        if bits > self._most_bits:
            bits = self._most_bits
            start = bytes([start[0] & 0xF1 | (bits - 17) << 1]) + start[1:]
        self._window = 2**bits
        self.slow = self._window > _BROTLI_ON_THE_LOOP
        return start


class _Stack:
    """A body's codings, outermost first, and the work that they have done.

    It is apart from Decoder, which holds its generator: in a cycle, a decoder that is dropped
    midway would keep its windows until the next collection.
    """

    def __init__(self, names: list[str], limit: int, step: int) -> None:
        self.layers = [_layer(name, limit) for name in names]
        self._room = [limit] * max(1, len(names))
        self._step = step
        self.read = self.given = 0
        self.fed = self.overflowed = False

    def steps(self, data: bytes) -> Iterator[bytes]:
        """What each step gives, which may be nothing."""
        self.fed = self.fed or bool(data)
        try:
            for piece in self._through(0, data):
                self.given += len(piece)
                if self.read > (_FREE_WORK + _WORK_PER_BYTE * self.given) * len(self.layers):
                    raise CodingError("The body's compression is mostly empty filler.")
                yield piece
        except _DAMAGE as error:
            raise CodingError("The body's compression is damaged.") from error

    def _through(self, depth: int, data: bytes) -> Iterator[bytes]:
        size = _SLICE if self.layers else self._step
        for start in range(0, len(data), size):
            if self.overflowed:
                return
            part = data[start : start + size]
            self.read += len(part) if self.layers else 0
            for piece in self.layers[depth].pieces(part, self._step) if self.layers else (part,):
                kept = piece[: self._room[depth]]
                self._room[depth] -= len(kept)
                if depth + 1 < len(self.layers):
                    yield b""
                    yield from self._through(depth + 1, kept)
                else:
                    yield kept
                if self.overflowed or len(kept) < len(piece):
                    self.overflowed = True
                    return
            yield b""


class Decoder:
    """Decodes one body as it arrives. Raises CodingError for a coding that it does not know.

    With a `limit`, no layer gives more than that many bytes in all; `overflowed` then tells
    that there was more. Without one, memory is still bounded, by `step`.

    On the event loop use `push` and `pull`, which let other traffic run. Elsewhere use `feed`.
    """

    def __init__(self, content_encoding: str, limit: int | None = None, step: int = 65536) -> None:
        names = [name.strip() for name in content_encoding.lower().split(",")]
        names = [name for name in reversed(names) if not _NO_CODING.fullmatch(name)]
        if len(names) > _MOST_LAYERS:
            raise CodingError(f"The body has more than {_MOST_LAYERS} content codings.")
        self._stack = _Stack(names, sys.maxsize if limit is None else limit, step)
        self._rested_at = 0
        self._pushed: Iterator[bytes] = iter(())
        self._in_thread: asyncio.Future[bytes | None] | None = None

    @property
    def is_identity(self) -> bool:
        return not self._stack.layers

    @property
    def overflowed(self) -> bool:
        return self._stack.overflowed

    @property
    def complete(self) -> bool:
        """Whether the body may end here. If it ends and this is false, it was cut short."""
        return not self._stack.fed or all(layer.complete for layer in self._stack.layers)

    @property
    def memory(self) -> int:
        """The most that the decompressors' windows hold by now, in bytes."""
        return sum(layer.memory for layer in self._stack.layers)

    @property
    def work(self) -> int:
        """What decoding has cost so far, in bytes read."""
        return self._stack.read + self._stack.given // _GIVEN_PER_READ

    def feed(self, data: bytes) -> Iterator[bytes]:
        """What `data` decodes to, lazily, in pieces of at most `step` bytes.

        Take every piece before the next call, or else stop using the decoder.
        """
        return filter(None, self._stack.steps(data))

    def push(self, data: bytes) -> None:
        """Take the next bytes of the body, once `pull` has given all of the last."""
        self._pushed = self._stack.steps(data)

    async def pull(self) -> bytes:
        """The next piece, or b"" when it needs another `push`. Cancelling a call loses nothing."""
        while True:
            if self._in_thread:
                piece = await asyncio.shield(self._in_thread)
                self._in_thread = None
            elif any(layer.slow for layer in self._stack.layers):
                loop = asyncio.get_running_loop()
                self._in_thread = loop.run_in_executor(_threads, next, self._pushed, None)
                self._in_thread.add_done_callback(asyncio.Future.exception)  # if no one comes back
                continue
            else:
                if self.work - self._rested_at >= _BURST:
                    await _rest()
                    self._rested_at = self.work
                piece = self._step()
            if piece != b"":
                return piece or b""

    def _step(self) -> bytes | None:
        """A quick step that gives as much as it reads counts towards a rest by what it gives."""
        read, began = self._stack.read, time.perf_counter()
        piece = next(self._pushed, None)
        read = self._stack.read - read
        if piece and len(piece) >= read and time.perf_counter() - began < _QUICK:
            self._rested_at += read
        return piece


async def _rest() -> None:
    """Let other traffic run. However many bodies are being decoded, one resumes at a time."""
    async with _locks.setdefault(asyncio.get_running_loop(), asyncio.Lock()):
        await asyncio.sleep(0)


def _layer(name: str, limit: int) -> _Frames | _Brotli:
    if name == "br":
        return _Brotli(limit)
    if name in ("gzip", "x-gzip", "deflate", "zstd"):
        return _Frames(name.removeprefix("x-"))
    raise CodingError(f"The body's content coding is not one of {ACCEPTED}.")


def decode_html(body: bytes, content_type: str | None, url: str | None = None) -> str:
    """The text that a browser would read: by BOM, header, `<meta>`, then the bytes themselves."""
    return html_to_unicode(content_type, body, url=url)[1]
