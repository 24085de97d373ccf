"""Copying a body while it streams to its client."""

import asyncio
from collections.abc import Callable

from gateway.cache.entry import PIECE
from gateway.model.message import Reply
from gateway.model.outcome import Refusal
from gateway.model.shares import Lease
from gateway.util.tasks import Tasks


class Recording:
    """Reads at the site's speed, so that those who wait for the body never wait for its client.

    `ended` is called once: with the whole body, or with None. Past `limit`, or the agent's share
    of memory, the rest streams on unrecorded.
    """

    def __init__(
        self, reply: Reply, limit: int, lease: Lease, ended: Callable[[bytes | None], None]
    ) -> None:
        self._reply, self._limit, self._lease = reply, limit, lease
        self._ended: Callable[[bytes | None], None] | None = ended
        self._site = reply.detach()
        self._data: bytes | bytearray = bytearray()
        self._given = 0
        self._whole = self._stopped = False
        self._fault: Exception | None = None
        self._news = asyncio.Event()

    def start(self, tasks: Tasks) -> asyncio.Task[None]:
        task = tasks.spawn(self._record())
        self._reply.source = self._read
        self._reply.closers += [self._close, task.cancel]
        return task

    async def _record(self) -> None:
        data = self._data = bytearray()
        try:
            while piece := await self._site.read():
                data += piece
                self._news.set()
                if len(data) > self._limit or not self._take(len(piece)):
                    return
            self._data, self._whole = bytes(data), True
            self._site.close()
        except Exception as fault:  # the client is owed what did arrive, and then the same break
            self._fault = fault
        finally:
            self._stopped = True
            self._news.set()
            self._end(bytes(self._data) if self._whole else None)

    def _take(self, size: int) -> bool:
        try:
            self._lease.take(size)
        except Refusal:
            return False
        return True

    async def _read(self) -> bytes:
        while self._given == len(self._data) and not self._stopped:
            self._news.clear()
            await self._news.wait()
        if piece := bytes(self._data[self._given : self._given + PIECE]):
            self._given += len(piece)
            return piece
        self._let_go()
        if self._fault:
            raise self._fault
        return b"" if self._whole else await self._site.read()

    def _let_go(self) -> None:
        self._data, self._given = b"", 0
        self._lease.release()

    def _close(self) -> None:
        self._site.close()
        self._let_go()
        self._end(None)

    def _end(self, body: bytes | None) -> None:
        ended, self._ended = self._ended, None
        if ended:
            ended(body)
