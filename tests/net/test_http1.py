import asyncio
import socket

from gateway.model.message import Request, Transfer
from gateway.model.target import Target
from gateway.net import heads
from gateway.net.http1 import Http1Connection
from gateway.policy.schema.limits import Limits


async def test_a_close_that_comes_with_more_than_a_buffer_of_body_loses_none_of_it():
    """TLS can hand over its last records and the close together, paused or not."""
    ours, theirs = socket.socketpair()
    with theirs:
        transport, link = await asyncio.get_running_loop().create_connection(
            Http1Connection, sock=ours
        )
        request, transfer = Request.of("GET", Target.parse("http://a.test/")), Transfer()
        theirs.sendall(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        _, payload = await link.exchange(request, transfer, b"GET / HTTP/1.1\r\n\r\n", Limits())
        link.data_received(heads.chunk(bytes(10_000)) * 25 + heads.chunk(b""))
        transport.close()
        await asyncio.sleep(0)
        while await link.read_body(payload, framed=True):
            pass
    assert transfer.bytes_in == 250_000
