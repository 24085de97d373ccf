"""The cache's files. One thread does all work on them, in the order that it was asked for."""

import asyncio
import errno
import fcntl
import logging
import os
import re
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from gateway.cache.entry import Entry
from gateway.util.metrics import Metrics

log = logging.getLogger(__name__)
T = TypeVar("T")
_NAME = re.compile(r"[0-9a-f]{32}-[0-9a-f]{34}")
_SPARE = 256 * 2**20  # the store shares the disk, and the gateway stops if that cannot write
_private = partial(os.open, mode=0o600)


class Disk:
    """A file for each reply. Nothing is synced, since a checksum shows what a crash has cut."""

    def __init__(self, folder: Path, metrics: Metrics) -> None:
        self._folder = folder
        self._thread = ThreadPoolExecutor(1, "cache")
        self._lock: int | None = None
        self._warned = False
        self._faults = metrics.counter(
            "cache_disk_errors", "Files of the cache that could not be read or written."
        )

    @property
    def usable(self) -> bool:
        return self._lock is not None

    async def open(self) -> list[tuple[str, int]]:
        """Take the folder, unless another gateway has. Gives names and sizes, oldest first."""
        return await self._run(self._open) or []

    def read(self, name: str) -> asyncio.Future[Entry | None]:
        return self._run(partial(self._read, name))

    def write(self, name: str, entry: Entry) -> asyncio.Future[None]:
        return self._run(partial(self._write, name, entry))

    def remove(self, name: str) -> None:
        if self.usable:
            self._run(partial((self._folder / name).unlink, missing_ok=True))

    async def close(self) -> None:
        await asyncio.wait([self._run(self._close)], timeout=5)

    def _run(self, work: Callable[[], T]) -> asyncio.Future[T | None]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self._attempt, work)

    def _attempt(self, work: Callable[[], T]) -> T | None:
        try:
            return work()
        except (OSError, ValueError) as error:
            self._faults.inc()
            if not self._warned:
                self._warned = True
                log.warning("The cache will miss more often. In %s: %s", self._folder, error)
            return None

    def _open(self) -> list[tuple[str, int]]:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with os.scandir(self._folder) as files:
                stats = ((f.name, f.stat()) for f in files if _NAME.fullmatch(f.name))
                found = sorted((stat.st_mtime, name, stat.st_size) for name, stat in stats)
        except OSError as error:
            os.close(lock)
            if isinstance(error, BlockingIOError):
                return []
            raise
        self._lock = lock
        return [(name, size) for _, name, size in found]

    def _close(self) -> None:
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)

    def _read(self, name: str) -> Entry:
        with open(self._folder / name, "rb") as file:
            return Entry.decode(name, file.readline(), file.readline(), file.read())

    def _write(self, name: str, entry: Entry) -> None:
        path = self._folder / name
        self._folder.mkdir(mode=0o700, exist_ok=True)  # it may be deleted at any time
        try:
            if shutil.disk_usage(self._folder).free < _SPARE + len(entry.body):
                raise OSError(errno.ENOSPC, "the disk is nearly full")
            with open(path, "wb", opener=_private) as file:
                file.writelines(entry.encode(name))
        except OSError:
            path.unlink(missing_ok=True)
            raise
