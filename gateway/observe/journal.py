"""Records that the store does not have yet, in files that outlive their process.

A gateway holds a lock on its own two files in `state/journal/`. It appends to one while the
records of the other go to the store. A file that nobody holds is there to be stored.

A request gets a line marked `begun` before it leaves. That line is carried from file to file
until the request has its record.
"""

import fcntl
import math
import os
import secrets
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path
from typing import Any

from pydantic_core import from_json, to_json

from gateway.instances import try_lock

Row = dict[str, Any]
_CARRIED = b'\n{"carried": true}'  # a newer file has the `begun` lines above


class _File:
    """One file, locked for as long as it is open."""

    def __init__(self, folder: Path) -> None:
        draft = folder / f"{secrets.token_hex(8)}.draft"
        self.io = FileIO(os.open(draft, os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600), "w")
        fcntl.flock(self.io, fcntl.LOCK_EX)
        self.path = draft.rename(draft.with_suffix(".jsonl"))
        self.records = 0
        self.whole = True  # it has every line that it was given

    def write(self, lines: bytes) -> None:
        try:
            self.whole &= self.io.write(lines) == len(lines)
        except OSError:  # the disk is full, and the record still waits in memory
            self.whole = False

    def empty(self) -> None:
        if self.io.tell():
            self.io.truncate(self.io.seek(0))
        self.records, self.whole = 0, True


class Journal:
    """Nothing is synced, so it guards against the end of a process and not of the machine."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[_File] = []  # the first takes new records
        self._aside: list[_File] = []
        self._begun: dict[str, bytes] = {}  # by request

    def open(self) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._files = self._files or self._pair()

    def begin(self, row: Row) -> None:
        line = self._begun[row["request_id"]] = b'\n{"begun":true,' + to_json(row)[1:]
        if self._files:
            self._files[0].write(line)

    def forget(self, request_id: str) -> None:
        self._begun.pop(request_id, None)

    def append(self, row: Row) -> None:
        if self._files:
            self._files[0].write(b"\n" + to_json(row))  # the last line may be torn
            self._files[0].records += 1

    @contextmanager
    def storing(self) -> Iterator[None]:
        """Forget the records so far, unless the block raises."""
        if self._files and self._files[0].records and not self._files[1].records:
            self._files.reverse()
            self._carry(self._files[1])
        yield
        for file in self._files[1:]:
            file.empty()

    def set_aside(self, records: int) -> bool:
        """Leave the records so far to `left_behind`. False unless the disk has all `records`."""
        written = sum(file.records for file in self._files)  # fewer, if it was opened late
        if written < records or not all(file.whole for file in self._files):
            return False
        try:
            full, self._files = self._files, self._pair()
        except OSError:
            return False
        self._carry(full[0])
        self._aside += full
        return True

    def close(self, *, all_stored: bool) -> None:
        self._release()
        _close(self._files, delete=all_stored and not self._begun)

    def left_behind(self) -> Generator[Iterator[Row]]:
        """The records of each file that nobody holds. It is deleted when the next is asked for."""
        self._release()
        for path in sorted(self._folder.glob("*.jsonl"), key=_start):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if try_lock(file):
                    yield _rows(file)
                    path.unlink()

    def _pair(self) -> list[_File]:
        files = [_File(self._folder)]
        try:
            return [*files, _File(self._folder)]
        except OSError:
            _close(files, delete=True)  # one file alone could never be emptied
            raise

    def _carry(self, older: _File) -> None:
        if self._begun:
            self._files[0].write(b"".join(self._begun.values()))
            older.write(_CARRIED)

    def _release(self) -> None:
        """Not before now, or another gateway could store rows that this one is still writing."""
        _close(self._aside, delete=False)


def _close(files: list[_File], *, delete: bool) -> None:
    while files:
        with (file := files.pop()).io:
            if delete:
                file.path.unlink(missing_ok=True)


def _start(path: Path) -> float:
    with suppress(FileNotFoundError), path.open("rb") as file:
        return next((row["at"] for row in _rows(file) if "begun" not in row), math.inf)
    return math.inf


def _rows(lines: Iterable[bytes]) -> Iterator[Row]:
    """The records, and then the `begun` lines of requests that have none."""
    begun: dict[str, Row] = {}
    for line in lines:
        try:
            row = from_json(line)
        except ValueError:
            continue
        if "carried" in row:
            begun.clear()
        elif "begun" in row:
            begun[row["request_id"]] = row
        else:
            begun.pop(row.get("request_id"), None)
            yield row
    yield from begun.values()
