import asyncio
import gzip
import itertools
import json

import pytest

from gateway.model.body import Body
from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Refusal
from gateway.model.shares import Shares
from gateway.model.target import Target
from gateway.tools.jsonrpc import Unreadable, read_request
from gateway.tools.jsonrpc_replies import EVENT_END, edit_reply, watch_reply

JSON, STREAM = "application/json", "text/event-stream"
EVENTS = (
    b'\xef\xbb\xbfdata: {"id":1}\r\n\r\n: ping\n\n'
    b'id: 7\revent: message\rdata: {"id":\rdata:2}\r\rdata: no json\n\ndata: [{"id":3}]'
)


def request(body, **headers):
    fields = Headers({name.replace("_", "-"): value for name, value in headers.items()})
    return Request.of("POST", Target.of("https", "mcp.test", 443, "/"), fields, Body.of(body))


def reply(media, body, step=1, **headers):
    pieces = iter([body[n : n + step] for n in range(0, len(body), step)])

    async def source():
        return next(pieces, b"")

    fields = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(200, "OK", Headers({"Content-Type": media, **fields}), source)


async def drained(answer):
    body = b""
    while piece := await answer.read():
        body += piece
    return body


async def mark_two(message):
    return {**message, "seen": True} if message["id"] == 2 else message


async def test_a_request_is_read_and_can_still_be_sent():
    sent = gzip.compress(b'[{"method":"a"},{"method":"b"}]')
    asked = request(sent, Content_Encoding="gzip")
    assert await read_request(asked, 100) == ([{"method": "a"}, {"method": "b"}], True)
    assert b"".join([piece async for piece in asked.body.pieces()]) == sent


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b'{"method":"ping","method":"tools/call"}', {}),
        (b'{"params":{"name":"a","n\\u0061me":"b"}}', {}),
        (b'{"method":"ping","Method":"tools/call"}', {}),
        (b'{"method":"ping"}{"method":"tools/call"}', {}),
        (b'{"a":NaN}', {}),
        (b'[[{"method":"ping"}]]', {}),
        (b"[]", {}),
        (b"", {}),
        ('{"a":1}'.encode("utf-16"), {}),
        (b"{}", {"Content_Type": "application/json; charset=utf-7"}),
        (b"{}", {"Content_Encoding": "compress"}),
        (gzip.compress(b"{}")[:-4], {"Content_Encoding": "gzip"}),
        (gzip.compress(b"{}" + b" " * 300_000), {"Content_Encoding": "gzip"}),
        (b"{}" + b" " * 300_000, {}),
        (b"[" * 200_000, {}),
        (json.dumps([{}] * 101).encode(), {}),
    ],
    ids=range(16),
)
async def test_a_request_that_could_be_read_two_ways_or_not_at_all(body, headers):
    with pytest.raises(Unreadable):
        await read_request(request(body, **headers), 250_000)


@pytest.mark.parametrize("step", [1, 5, 1000])
@pytest.mark.parametrize("coded", [False, True])
async def test_watching_a_stream_changes_no_byte(step, coded):
    sent, seen = gzip.compress(EVENTS) if coded else EVENTS, []

    async def see(message):
        seen.append(message["id"])

    answer = reply(STREAM, sent, step, Content_Encoding="gzip" if coded else "")
    watch_reply(answer, see, 1000)
    assert await drained(answer) == sent
    assert seen == [1, 2, 3]


async def test_a_watched_reply_that_is_too_large_passes_unseen():
    answer = reply(JSON, b'{"id":1234567}')
    watch_reply(answer, None, 5)
    assert await drained(answer) == b'{"id":1234567}'


async def test_only_an_edited_event_changes():
    answer = reply(STREAM, EVENTS, 1000)
    await edit_reply(answer, mark_two, 1000)
    before, after = b'id: 7\revent: message\rdata: {"id":\rdata:2}\r\r', b"id: 7\nevent: message\n"
    assert await drained(answer) == EVENTS[3:].replace(
        before, after + b'data: {"id":2,"seen":true}\n\n'
    )


async def test_an_edited_json_reply_is_framed_anew():
    answer = reply(JSON, gzip.compress(b'[{"id":1},{"id":2}]'), Content_Encoding="gzip")
    await edit_reply(answer, mark_two, 1000)
    body = await drained(answer)
    assert json.loads(body) == [{"id": 1}, {"id": 2, "seen": True}]
    assert dict(answer.headers) == {"Content-Type": JSON, "Content-Length": str(len(body))}


@pytest.mark.parametrize("media", [JSON, STREAM])
async def test_a_reply_too_large_to_edit_is_refused(media):
    async def edited():
        answer = reply(media, b"data: " + b"1" * 100)
        await edit_reply(answer, mark_two, 50)
        await drained(answer)

    with pytest.raises(Refusal, match="over 50 bytes"):
        await edited()


async def test_a_stray_byte_order_mark_hides_no_message():
    answer = reply(STREAM, b': a\n\n\xef\xbb\xbfdata: x\ndata: {"id":2}\n\n')
    await edit_reply(answer, mark_two, 1000)
    assert b'"seen"' in await drained(answer)


async def test_what_is_held_counts_against_the_agent_s_share():
    shares, body = Shares(lambda: 40, 1, "bytes", ""), b'{"id":1}' + b" " * 30
    with pytest.raises(Refusal, match="its share"), reply(JSON, body) as answer:
        await edit_reply(answer, mark_two, 1000, shares.lease("a"))
    watch_reply(answer := reply(JSON, body), None, 1000, shares.lease("a"))
    assert await drained(answer) == body
    answer.close()
    assert shares.total == 0


async def test_a_message_can_be_inserted_while_the_site_is_silent():
    answer = Reply(200, "OK", Headers({"Content-Type": STREAM}), asyncio.Queue().get)
    stream = await edit_reply(answer, mark_two, 50)
    asyncio.get_running_loop().call_soon(stream.insert, {"id": 9})
    assert await answer.read() == b'event: message\ndata: {"id":9}\n\n'
    answer.close()


def test_an_event_ends_at_its_first_empty_line_however_lines_end():
    for letters in itertools.product(b"a\r\n", repeat=7):
        lines = (text := b"a" + bytes(letters)).splitlines(keepends=True)
        empty = next((n for n, line in enumerate(lines) if not line.strip()), None)
        found = EVENT_END.search(text)
        assert (found and found.end()) == (empty and len(b"".join(lines[: empty + 1]))), text
