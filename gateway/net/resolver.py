"""Looking names up without letting one site's dead DNS hold up the others."""

import asyncio
import socket
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from ipaddress import ip_address
from weakref import WeakValueDictionary

from gateway.model.target import site_of
from gateway.policy.schema.network import Address
from gateway.util.tasks import SingleFlight

_THREADS = 64  # the loop's own pool has a handful, which as many dead names would fill
_THREADS_PER_SITE = 8


def _ask_system(host: str) -> list[Address]:
    return [
        ip_address(each[4][0]) for each in socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM)
    ]


class Resolver:
    """A look-up cannot be stopped, so one begins only while a request still waits for it."""

    def __init__(self, ask: Callable[[str], list[Address]] = _ask_system) -> None:
        self._ask = ask
        self._threads = ThreadPoolExecutor(_THREADS, "dns")
        self._free = asyncio.Semaphore(_THREADS)
        self._shares: WeakValueDictionary[str, asyncio.Semaphore] = WeakValueDictionary()
        self._lookups: SingleFlight[str, list[Address]] = SingleFlight()

    async def addresses(self, host: str) -> list[Address]:
        held = ExitStack()

        def start() -> asyncio.Future[list[Address]]:
            lookup = asyncio.get_running_loop().run_in_executor(self._threads, self._ask, host)
            lookup.add_done_callback(lambda _: held.close())
            return lookup

        if host not in self._lookups:
            share = self._shares.setdefault(site_of(host), asyncio.Semaphore(_THREADS_PER_SITE))
            with ExitStack() as taken:
                for limit in (share, self._free):
                    await limit.acquire()
                    taken.callback(limit.release)
                if host not in self._lookups:  # the thread is counted until it ends, whoever leaves
                    held = taken.pop_all()
        return await self._lookups.run(host, start)
