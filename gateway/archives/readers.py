"""Unpacking a stream's archives: gzip, xz, bzip2, zstd and zip, in base64 too, and git's packs.

Each is known by its signature, wherever it stands, so a form's parts, a tar's files and git's
commands need no parser, nor do a PDF's streams. The readers are generators over one buffer. Each
step is small, and gives what it unpacked, which may be nothing, or None to ask for more.
"""

import hashlib
import re
import struct
import zlib
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar

from ahocorasick_rs import BytesAhoCorasick, MatchKind

from gateway.known_keys.search import BASE64_RUN, base64_letters, from_base64
from gateway.util.zstd import zstd

T = TypeVar("T")
_Steps = Generator[bytes | None, None, T]
_STEP = 8 * 1024  # bytes read, and bytes given
_QUICK_STEP = 32 * 1024  # for deflate and zstd, which take less time
_LOOK = 64 * 1024  # bytes searched for a signature
_END = b"\n\n"  # of a file, so that its last word does not run into the next one's first
_UNREAD = b"\n\n\n"  # the same, for one that could not be unpacked
_TOO_LARGE = b"\n\n\n\n"  # and for one that needs too much memory
_SEALED = b"\n\n\n\n\n"  # and for one that is encrypted, or of a kind that has no reader here
_ENDS = (_END, _UNREAD, _TOO_LARGE, _SEALED)
_ZIP_HEAD = struct.Struct("<4xBxHH8xI4xHH")  # version, flags, method, size, two fields' lengths
_STORED, _DEFLATED, _ENCRYPTED = 0, 8, 1
_IN_ZIP64, _ZIP64_SIZES = 0xFFFFFFFF, b"\1\0\x10\0"
_OPENED = (_STORED, _DEFLATED, 12, 93, 95)  # bzip2, zstd and xz are then found by their signatures
_NEWEST_ZIP, _LAST_METHOD, _LONGEST_NAME = 63, 99, 1024
_CONTROL = re.compile(rb"[\0-\x1f]")
_RAR_START = 64  # bytes, which reach a salt or the first file's size and sum
_OFFSET_DELTA, _NAMED_DELTA = 6, 7
# As npm publishes a package, or JSON holds a file.
_BASE64_STARTS = b"H4sIA H4sIC UEsDB /Td6WFoA QlpoOTFBWSZTW KLUv/ N3q8ryccA UmFyIRoHA".split()
_MOST_MEMORY, _BZIP2_MEMORY = 2**26, 4 * 1024 * 1024  # the first is what `xz -9` needs
_BZIP2_BLOCK, _ZSTD_BLOCK = 2**20, 2**17  # the most bytes that give nothing until all are in
_ZSTD_BITS = 31  # of its largest window
_XZ_BLOCK = 12  # where the first block starts
_XZ_DICTIONARY = re.compile(rb"\x21\x01([\0-\x28])\0*\Z")  # LZMA2 ends a block's filters
_ZSTD_ONE_SEGMENT = 0x20
_IN_BASE64 = re.compile(b"(%b)%b" % (b"|".join(_BASE64_STARTS), BASE64_RUN.pattern))


class _Buffer(bytearray):
    """The bytes that are still to be read."""

    window = 0  # bytes that their reader holds
    lag = 0  # bytes that it may take before it gives any of their content
    reading = False  # a reader has them, and not the search for a signature
    sealed = ""  # a digest of the head of the last file that could not be opened


_Reader = Callable[[_Buffer], _Steps[None]]


class Archives:
    """Gives the contents of the archives in one stream, file after file."""

    def __init__(self, *, pdfs: bool = False) -> None:
        self.unread = False  # a file was damaged, encrypted or compressed in another way
        self.too_large = False  # one would have needed too much memory
        self.within_a_file = False
        self._data, self._ended = _Buffer(), False
        self._steps = _unpack(self._data, pdfs)

    @property
    def memory(self) -> int:
        """The most that the open file's decompressor holds by now, in bytes."""
        return self._data.window

    @property
    def lag(self) -> int:
        return self._data.lag

    @property
    def sealed(self) -> str:
        return self._data.sealed

    def push(self, piece: bytes) -> None:
        self._data += piece

    def end(self) -> None:
        """What is pushed from now on is another file, which no open reader may take for its own."""
        self._ended = True

    def pull(self) -> bytes | None:
        """What one step gives, or None when it needs another `push`."""
        piece = next(self._steps)
        if piece is None and self._ended:
            if self._data.reading:
                piece = self._steps.throw(EOFError())
            else:
                self._ended = False
                self._data.clear()
        if piece:
            self.unread = self.unread or piece is _UNREAD or piece is _SEALED
            self.too_large = self.too_large or piece is _TOO_LARGE
            self.within_a_file = all(piece is not end for end in _ENDS)
        return piece


def holds_an_archive(data: bytes) -> bool:
    return bool(_signatures(False).find_matches_as_indexes(data))


def without_encoded_archives(data: bytes) -> bytes:
    """For a person, who could not read one but could take a key out of it."""
    return _IN_BASE64.sub(rb"\1*** (an archive, not shown)", data)


def _unpack(data: _Buffer, pdfs: bool) -> _Steps[None]:
    readers, find = list(_WITH_PDFS.values()), _signatures(pdfs).find_matches_as_indexes
    while True:
        # The search lists every match, so a body that is all signatures gets short looks first.
        for look in (64, 2048, _LOOK):
            if (found := find(bytes(data[:look]))) or len(data) <= look:
                break
        if found:
            which, start, _ = found[0]
            del data[:start]
            yield (yield from _read(readers[which], data))
        else:
            more = len(data) > _LOOK
            del data[: max(0, min(len(data), _LOOK) - _LONGEST)]
            yield b"" if more else None


def _read(reader: _Reader, data: _Buffer) -> _Steps[bytes]:
    """Returns how the file ended."""
    size, data.reading = len(data), True
    try:
        yield from reader(data)
    except (zlib.error, ValueError, EOFError, ImportError) as error:  # xz is optional in Python
        if len(data) == size:
            del data[:1]  # or the same signature would be found again
        return _END if reader is _base64 and isinstance(error, EOFError) else _UNREAD
    except MemoryError:
        del data[:1]
        return _TOO_LARGE
    finally:
        data.reading = False
    return _END


def _members(reader: _Reader, *magics: bytes) -> _Reader:
    """Parallel compressors cut a file at any byte, so it stays open until other bytes follow."""
    starts = {magic[:size] for magic in magics for size in range(len(magic))}

    def read(data: _Buffer) -> _Steps[None]:
        while data.startswith(magics):
            yield from reader(data)
            with suppress(EOFError):
                while bytes(data[:_LONGEST]) in starts:
                    yield None

    return read


def _gzip(data: bytearray) -> _Steps[None]:
    return _inflate(data, 16 + zlib.MAX_WBITS)


def _xz(data: _Buffer) -> _Steps[None]:
    """See The .xz File Format, §2.1.1, §3.1 and §5.3.1. The first block sets the memory allowed."""
    import lzma

    yield from _wait(data, _XZ_BLOCK + 1)
    if zlib.crc32(data[6:8]) != int.from_bytes(data[8:_XZ_BLOCK], "little"):
        raise ValueError
    yield from _wait(data, end := _XZ_BLOCK + 4 * data[_XZ_BLOCK])
    window = _MOST_MEMORY
    if found := _XZ_DICTIONARY.search(bytes(data[_XZ_BLOCK:end])):
        window = (2 + found[1][0] % 2) << (found[1][0] // 2 + 11)
    stream = lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=window + 2**20)
    yield from _decompress(data, stream, lzma.LZMAError, 0, window, _STEP)


def _bzip2(data: _Buffer) -> _Steps[None]:
    import bz2

    data.lag = _BZIP2_BLOCK
    return _decompress(data, bz2.BZ2Decompressor(), OSError, _BZIP2_MEMORY, _BZIP2_MEMORY, _STEP)


def _zstd(data: _Buffer) -> _Steps[None]:
    """See RFC 8878 §3.1.1.1. A frame of one segment is its own window."""
    yield from _wait(data, 6)
    window = 2**_ZSTD_BITS
    if not data[4] & _ZSTD_ONE_SEGMENT:
        window = (8 + data[5] % 8) << (data[5] // 8 + 7)
    data.lag = _ZSTD_BLOCK
    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_BITS}
    stream = zstd.ZstdDecompressor(options=options)
    yield from _decompress(data, stream, zstd.ZstdError, 0, window, _QUICK_STEP)


def _decompress(
    data: _Buffer, stream: Any, damage: type[Exception], least: int, most: int, step: int
) -> _Steps[None]:
    """These three keep what they have not used. Their memory grows with what they have given."""
    data.window, piece = least, b""
    try:
        while not stream.eof:
            if hungry := stream.needs_input and len(piece) < step:
                yield from _wait(data, 1)
            piece = stream.decompress(given := data[:_STEP] if hungry else b"", step)
            del data[: len(given)]
            data.window = min(data.window + len(piece), most)
            if data.window > _MOST_MEMORY:
                raise MemoryError
            yield piece
        data[:0] = stream.unused_data
    except damage:
        raise ValueError from None
    finally:
        data.window = data.lag = 0


def _zip_entry(data: _Buffer) -> _Steps[None]:
    head = yield from _take(data, _ZIP_HEAD.size)
    version, flags, method, size, name, extra = _ZIP_HEAD.unpack(head)
    if flags & _ENCRYPTED or method not in _OPENED:
        # A program that reads zips has the signature too.
        if version > _NEWEST_ZIP or method > _LAST_METHOD or not 0 < name <= _LONGEST_NAME:
            raise ValueError
        yield from _wait(data, name)
        if _CONTROL.search(data, 0, name):
            raise ValueError
        yield from _sealed(data, head + data[:name])
        return
    fields = (yield from _take(data, name + extra))[name:]
    if size == _IN_ZIP64:  # APPNOTE §4.5.3. NumPy writes every entry so.
        size = int.from_bytes(fields.partition(_ZIP64_SIZES)[2][:8], "little")
    if method == _DEFLATED:
        yield from _inflate(data, -zlib.MAX_WBITS)
    while method == _STORED and size:  # where it stands, the next "PK" would join its last word
        yield (piece := (yield from _take(data, min(size, len(data) or 1, _STEP))))
        size -= len(piece)


def _7z(data: _Buffer) -> _Steps[None]:
    """See 7zFormat.txt. The head's sum tells an archive from a program that knows the signature."""
    yield from _wait(data, 32)
    if zlib.crc32(data[12:32]) != int.from_bytes(data[8:12], "little"):
        raise ValueError
    yield from _sealed(data, (yield from _take(data, 32)))


def _rar(data: _Buffer) -> _Steps[None]:
    """Its first header has a sum too. Every Go program that speaks HTTP has the signature."""
    yield from _wait(data, _RAR_START)
    if data[6]:  # RAR 5
        summed, total = data[12 : 13 + data[12]], data[8:12]
    else:  # an old one's comment counts in the size, but not in the sum
        summed, total = data[9 : 20 if data[10] & 2 else 7 + max(13, data[12])], data[7:9]
    if not zlib.crc32(summed).to_bytes(4, "little").startswith(total):
        raise ValueError
    yield from _sealed(data, (yield from _take(data, _RAR_START)))


def _sealed(data: _Buffer, head: bytes) -> _Steps[None]:
    """The head stands for the content, so that an approval tells one archive from another."""
    data.sealed = hashlib.sha256(head).hexdigest()
    yield _SEALED


def _pack(data: bytearray) -> _Steps[None]:
    """See gitformat-pack(5)."""
    for _ in range(int.from_bytes((yield from _take(data, 12))[8:])):
        kind = (yield from _number(data)) >> 4 & 7
        if kind == _OFFSET_DELTA:
            yield from _number(data)
        elif kind == _NAMED_DELTA:
            yield from _take(data, 20)
            yield from _wait(data, 2)
            if data[0] != 0x78 or not _is_zlib(data):  # the name goes on, so it is a SHA-256
                yield from _take(data, 12)
        content = _inflate(data, zlib.MAX_WBITS, _STEP)  # a delta is read byte by byte
        yield from _inserted(content) if kind in (_OFFSET_DELTA, _NAMED_DELTA) else content
        yield _END


def _inserted(delta: _Steps[None]) -> _Steps[None]:
    """A delta's new text, which comes in runs of 127 bytes. Its other bytes become line breaks."""
    sizes, operands, literal = 2, 0, 0  # still to come
    for piece in delta:
        text, at = bytearray(), 0
        while piece and at < len(piece):
            if literal:
                text += (run := piece[at : at + literal])
                at, literal = at + len(run), literal - len(run)
                continue
            byte, at = piece[at], at + 1
            if sizes:
                sizes -= byte < 0x80
            elif operands:
                operands -= 1
            elif 0 < byte < 0x80:
                literal = byte
                continue
            else:
                operands = (byte & 0x7F).bit_count()
            text += b"\n"
        yield piece and bytes(text)


def _pdf_stream(data: bytearray) -> _Steps[None]:
    """See ISO 32000 §7.3.8. Only FlateDecode is opened, which its own header shows."""
    del data[: data.index(b"\n") + 1]
    yield from _wait(data, 2)
    if _is_zlib(data):
        yield from _inflate(data, zlib.MAX_WBITS)


def _is_zlib(data: bytearray) -> bool:
    """See RFC 1950 §2.2."""
    return data[0] & 0x8F == 8 and int.from_bytes(data[:2]) % 31 == 0


def _base64(data: bytearray) -> _Steps[None]:
    """No byte is kept back, since a body may end here, and zstd gives nothing without its last."""
    letters = b""
    while True:
        yield from _wait(data, 1)
        if data[0] in b"\\\r":
            yield from _wait(data, 2)
        run = BASE64_RUN.match(bytes(data[:_STEP]))
        if not (run and run[0]):
            return
        given = len(letters) * 3 // 4
        letters += base64_letters((yield from _take(data, run.end())))
        yield from_base64(letters)[given:]
        letters = letters[len(letters) & ~3 :]


def _inflate(data: bytearray, form: int, step: int = _QUICK_STEP) -> _Steps[None]:
    """Unlike a content coding, it ends where more follows, and what follows stays in `data`."""
    stream = zlib.decompressobj(form)
    while not stream.eof:
        piece = stream.decompress(given := data[:step], step)
        del data[: len(given) - len(stream.unused_data if stream.eof else stream.unconsumed_tail)]
        yield piece if piece or given else None


def _number(data: bytearray) -> _Steps[int]:
    """Passes over a number of any length, and returns its first byte."""
    read = yield from _take(data, 1)
    while read[-1] & 0x80:
        if len(read := read + (yield from _take(data, 1))) > 10:
            raise ValueError
    return read[0]


def _take(data: bytearray, size: int) -> _Steps[bytes]:
    yield from _wait(data, size)
    taken = bytes(data[:size])
    del data[:size]
    return taken


def _wait(data: bytearray, size: int) -> _Steps[None]:
    while len(data) < size:
        yield None


@cache
def _signatures(pdfs: bool) -> BytesAhoCorasick:
    """The library uses SIMD only for leftmost matches, and is then ten times as fast."""
    return BytesAhoCorasick(
        list(_WITH_PDFS if pdfs else _READERS), matchkind=MatchKind.LeftmostFirst
    )


_GZIP, _XZ, _BZIP2, _ZSTD = b"\x1f\x8b\x08", b"\xfd7zXZ\0", b"BZh", b"\x28\xb5\x2f\xfd"
_PZSTD = b"P*M\x18\4\0\0\0"  # a frame to skip, with the next one's size
_READERS: dict[bytes, _Reader] = {
    **{b"%b%c" % (_GZIP, flags): _members(_gzip, _GZIP) for flags in range(32)},
    _XZ: _members(_xz, _XZ),
    **{b"%b%d1AY&SY" % (_BZIP2, level): _members(_bzip2, _BZIP2) for level in range(1, 10)},
    _ZSTD: _members(_zstd, _ZSTD, _PZSTD),
    b"PK\x03\x04": _zip_entry,
    b"7z\xbc\xaf\x27\x1c": _7z,
    **dict.fromkeys((b"Rar!\x1a\x07\0", b"Rar!\x1a\x07\1\0"), _rar),
    b"PACK\0\0\0\2": _pack,
    **dict.fromkeys(_BASE64_STARTS, _base64),
}
_WITH_PDFS = _READERS | {b"stream\n": _pdf_stream, b"stream\r\n": _pdf_stream, b"JVBERi0": _base64}
_LONGEST = max(map(len, _WITH_PDFS))
STARTS = (_GZIP, b"%PDF-", b"JVBERi0", *(s for s in _READERS if not s.startswith(_GZIP)))
"""Until one of these comes, a stream has nothing to unpack."""
