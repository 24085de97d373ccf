import asyncio
import base64
import gzip
import hashlib
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.frames import Frame, Opcode
from websockets.protocol import Protocol, Side

from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply, Request
from gateway.model.target import Target
from gateway.secrets.frames import MaskedSocket
from gateway.secrets.mask import Mask, Stream
from gateway.secrets.packed import Watch
from gateway.secrets.replies import mask_body
from tests.secrets.planted import CORE, KEY, echoes, in_base64, traces

MASK = Mask([KEY])
CALL = Call(Caller("agent"), Door.PROXY, Request.of("GET", Target.parse("https://api.test/")))
PRINTABLE = st.characters(min_codepoint=32, max_codepoint=126)


def basic(pair):
    return base64.b64encode(pair.encode()).decode()


def streamed(mask, pieces):
    stream = Stream(mask)
    return b"".join(map(stream.feed, pieces)) + stream.end()


def source_of(pieces):
    pieces = iter(pieces)

    async def read():
        await asyncio.sleep(0)
        return next(pieces, b"")

    return read


@pytest.mark.parametrize("echo", list(echoes(KEY)))
def test_each_spelling_is_masked_wherever_the_stream_is_cut(echo):
    data, wanted = f"é sk {echo} sk".encode(), f"é sk {'*' * len(echo)} sk".encode()
    assert MASK.text(data.decode()) == wanted.decode()
    for cut in range(len(data)):
        assert streamed(MASK, [data[:cut], data[cut:]]) == wanted
    assert streamed(MASK, [bytes([byte]) for byte in data]) == wanted


@pytest.mark.parametrize("echo", list(in_base64(KEY)))
def test_base64_is_masked_at_every_offset(echo):
    masked = streamed(MASK, [bytes([byte]) for byte in echo.encode()])
    assert traces(KEY, echo) and not traces(KEY, masked)
    assert masked.count(b"*") >= len(KEY) * 4 // 3 - 2


@pytest.mark.parametrize("charset", ["utf-16-le", "utf-16-be"])
def test_utf_16(charset):
    assert CORE not in streamed(MASK, [f"a {KEY} b".encode(charset)]).decode(charset)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.text(PRINTABLE.filter(lambda c: c != "*"), min_size=4, max_size=20), st.integers(1, 9))
def test_any_value_is_gone_from_any_stream(value, step):
    mask = Mask([value])
    for echo in echoes(value):
        data = f"\n{echo}\n".encode()
        masked = streamed(mask, [data[at : at + step] for at in range(0, len(data), step)])
        assert masked == b"\n%b\n" % (b"*" * len(echo))


def test_only_a_possible_start_is_kept_back():
    stream = Stream(MASK)
    assert stream.feed(b"data: tasks\n\n") == b"data: tasks\n\n"
    assert stream.feed(b"hello wor") == b"hello wor"
    assert stream.feed(b"ld sk-Zq") == b"ld "
    assert stream.feed(b"!") == b"sk-Zq!"


@pytest.mark.parametrize(
    ("value", "inner"),
    [
        ("Bearer abcdefgh123", "abcdefgh123"),
        ("Basic dXNlcjpodW50ZXIyaHVudGVyMg==", "hunter2hunter2"),
        ("abcdefgh12==", "abcdefgh12"),
        ("a=1; session=abcdefgh123", "abcdefgh123"),
        ("a=1;session=abcdefgh123", "abcdefgh123"),
        (basic("abcdefgh123:"), "abcdefgh123"),
        (basic("abcdefgh123:api_token"), "abcdefgh123"),
    ],
)
def test_what_a_site_takes_out_of_a_value(value, inner):
    assert Mask([value]).text(f"<{inner}> user a=1") == f"<{'*' * len(inner)}> user a=1"


@pytest.mark.parametrize(
    "value",
    [
        "tz=Europe/London; home=example.com; uid=1234567890; sid=abcdefgh123",
        basic("abcdefgh123:api_token"),
        basic("johnsmith:pin1"),
        basic("js@example.com:pin1"),
    ],
)
def test_the_everyday_words_in_a_value_are_left_in_pages(value):
    page = "https://example.com/1234567890 Europe/London api_token johnsmith js@example.com"
    assert Mask([value]).text(page) == page


def test_values_that_overlap():
    mask = Mask(["abcdefgh", "efghijkl"])
    assert streamed(mask, [b"abcdefghij", b"kl abcdefghij"]) == b"************ ********ij"


@pytest.mark.parametrize("count", [1, 20, 100])
def test_each_of_many_values_is_found_alone_and_within_another(count):
    values = [hashlib.md5(bytes([n])).hexdigest() for n in range(count)]
    mask = Mask([*values, f"{values[0][:20]}-x"])
    assert {mask.text(f"({value})") for value in values} == {f"({'*' * 32})"}
    assert mask.text(f"{values[0][:20]}-x") == "*" * 22


def test_text_that_is_not_unicode_is_kept():
    assert MASK.text(f"\udcff{KEY}\ud800") == f"\udcff{'*' * len(KEY)}\ud800"


async def test_a_bomb_takes_constant_memory_and_cancelled_reads_lose_nothing():
    packed = gzip.compress(bytes(2**24) + KEY.encode(), 1)
    reply = Reply(200, "", Headers({"Content-Encoding": "gzip"}), source_of([packed]))
    await mask_body(CALL, reply, MASK, Watch(), paid=False)
    tracemalloc.start()
    size, stars = 0, 0
    while True:
        read = asyncio.create_task(reply.read())
        await asyncio.sleep(0)
        piece = await (reply.read() if size and read.cancel() else read)
        if not piece:
            break
        size, stars = size + len(piece), stars + piece.count(b"*")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (size, stars) == (2**24 + len(KEY), len(KEY)) and peak < 2**21


@pytest.mark.parametrize("step", [1, 7, 10**6])
async def test_websocket_messages_are_masked_across_fragments(step):
    key, stars = KEY.encode(), b"*" * len(KEY)
    frames = [
        Frame(Opcode.TEXT, key[:9], fin=False),
        Frame(Opcode.PING, key),
        Frame(Opcode.CONT, key[9:] + b" ends in sk-"),
        Frame(Opcode.TEXT, b""),
        Frame(Opcode.BINARY, bytes(70_000 if step > 7 else 200) + key),
    ]
    wire = b"".join(frame.serialize(mask=False) for frame in frames)
    site = type("Site", (), {})()
    site.read = source_of(wire[at : at + step] for at in range(0, len(wire), step))
    socket, client = MaskedSocket(site, MASK, Watch()), Protocol(Side.CLIENT)
    while data := await socket.read():
        client.receive_data(data)
    messages = []
    for frame in client.events_received():
        if frame.opcode is Opcode.CONT:
            messages[-1][1] += frame.data
        else:
            messages.append([frame.opcode, bytes(frame.data)])
    assert client.parser_exc is None
    assert messages == [
        [Opcode.PING, stars],
        [Opcode.TEXT, stars + b" ends in sk-"],
        [Opcode.TEXT, b""],
        [Opcode.BINARY, frames[-1].data.replace(key, stars)],
    ]
