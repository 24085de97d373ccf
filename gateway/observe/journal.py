"""Records that the store does not have yet, in files that outlive their process.

A gateway holds a lock on its own two files in `state/journal/`. It appends to one while the
records of the other go to the store. A file that nobody holds was left by a gateway that ended.
"""

import fcntl
import os
import secrets
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from gateway.instances import try_lock

Row = dict[str, Any]


class Journal:
    """Nothing is synced, so it guards against the end of a process and not of the machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[tuple[FileIO, Path]] = []  # the first takes new records

    def open(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        try:
            while len(self._files) < 2:
                draft = self._folder / f"{secrets.token_hex(8)}.draft"
                file = FileIO(os.open(draft, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600), "w")
                fcntl.flock(file, fcntl.LOCK_EX)
                self._files.append((file, draft.rename(draft.with_suffix(".jsonl"))))
        except OSError:
            self.close(all_stored=True)  # one file alone could never be emptied
            raise

    def append(self, row: Row) -> None:
        if self._files:
            with suppress(OSError):  # the disk is full, and the record still waits in memory
                self._files[0][0].write(b"\n" + to_json(row))  # the last line may be torn

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Forget the records so far, unless the block raises."""
        if self._files and not self._files[1][0].tell():
            self._files.reverse()
        yield
        for file, _ in self._files[1:]:
            if file.tell():
                file.truncate(file.seek(0))

    def close(self, *, all_stored: bool) -> None:
        while self._files:
            file, path = self._files.pop()
            with file:
                if all_stored:
                    path.unlink(missing_ok=True)

    def left_behind(self) -> Generator[list[Row]]:
        """The records of each file that nobody holds. It is deleted when the next is asked for."""
        for path in sorted(self._folder.glob("*.jsonl"), key=_start):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if try_lock(file):
                    yield list(_rows(file))
                    path.unlink()


def _start(path: Path) -> bytes:
    """A record begins with its time, so this puts the older file first."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        return file.read(32)
    return b""


def _rows(lines: Iterator[bytes]) -> Iterator[Row]:
    for line in lines:
        with suppress(ValueError):
            yield from_json(line)
