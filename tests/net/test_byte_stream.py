import asyncio
import socket

import pytest

from gateway.net.byte_stream import ByteStream, splice


async def connected():
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    return (await asyncio.get_running_loop().create_connection(ByteStream, sock=ours))[1], theirs


async def test_a_sites_last_bytes_arrive_though_the_client_wrote_after_it_had_gone():
    loop = asyncio.get_running_loop()
    (client, client_end), (site, site_end) = await connected(), await connected()
    with client_end:
        client.pause_writing()  # a slow client
        spliced = asyncio.create_task(splice(client, site, 30, counts := [0, 0]))
        site_end.send(b"first ")
        assert await loop.sock_recv(client_end, 99) == b"first "
        site_end.send(b"last")
        site_end.close()
        while not site.closed:
            await asyncio.sleep(0.01)
        client_end.send(b"ping")
        while not counts[0]:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.01)
        client.resume_writing()
        await spliced
        client.close()
        assert await loop.sock_recv(client_end, 99) == b"last"


async def test_an_upgraded_connection_keeps_its_time_to_linger():
    before, peer = await connected()
    with peer:
        before.linger, before.writing_paused = 900, False
        stream = ByteStream.take_over(before)
        stream.close()
    assert stream.linger == 900


@pytest.mark.parametrize("reads", [True, False])
async def test_closing_waits_for_a_slow_peer_but_not_for_ever(reads):
    pipe, peer = await connected()
    with peer:
        pipe.linger = 30 if reads else 0.1
        pipe.transport.write(bytes(2_000_000))
        pipe.close()
        got = 0
        while reads and (piece := await asyncio.get_running_loop().sock_recv(peer, 65536)):
            got += len(piece)
        await asyncio.wait_for(pipe.until_closed(), 20)
        assert got == 2_000_000 * reads
