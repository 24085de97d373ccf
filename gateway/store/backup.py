"""A home as one archive: its policies, keys, browser profiles and a snapshot of its store.

The store is always a SQLite file in the archive, so any backup restores with no server.
"""

import io
import os
import shutil
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from gzip import BadGzipFile
from pathlib import Path

from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.store.database import SQLITE_FILE, Store
from gateway.store.identity import NOTE
from gateway.store.migrate import copy_rows
from gateway.store.opening import REMEMBERED, open_store
from gateway.store.tables.core import changes

_DATABASE = f"state/{SQLITE_FILE}"
_FOLDERS = ("policies", "keys", "state")
_private = partial(os.open, mode=0o600)


def back_up(home: Home, store: Store, archive: Path) -> None:
    if archive.exists():
        raise OperatorError(f"{archive} already exists. Choose another name.")
    if not archive.parent.is_dir():
        raise OperatorError(f"There is no folder {archive.parent}.")
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".doorstep-") as scratch:
        snapshot, draft = Home(Path(scratch)).prepare(), Path(scratch) / "draft"
        # The store goes first, so that every key and profile that it names is in the archive.
        _snapshot(home, store, snapshot)
        with open(draft, "wb", opener=_private) as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=3, dereference=True) as tar:
                tar.add(snapshot.state / SQLITE_FILE, _DATABASE)
                for path in _files(home):
                    with suppress(FileNotFoundError):  # a running browser's files come and go
                        _add(tar, path, str(path.relative_to(home.root)), Path(scratch) / "still")
            file.flush()
            os.fsync(file.fileno())
        draft.rename(archive)


def _snapshot(home: Home, store: Store, into: Home) -> None:
    if not store.shared:
        with store.transaction(write=False) as conn:
            store.check(conn)
        with closing(sqlite3.connect(home.state / SQLITE_FILE)) as source:
            source.execute("VACUUM INTO ?", [str(into.state / SQLITE_FILE)])
        return
    with (
        closing(open_store(into)) as copy,
        copy.transaction() as target,
        store.engine.connect() as conn,
    ):
        target.execute(changes.delete())  # the copy takes the original's number
        copy_rows(conn.execution_options(isolation_level="REPEATABLE READ"), target)


def _files(home: Home) -> Iterator[Path]:
    profiles = [marker.parent for marker in home.state.glob("sessions/*/keep")]
    about_store = (home.keys / REMEMBERED, home.keys / NOTE)  # a restored home is on SQLite
    for folder in (home.policies, home.keys, *profiles):
        for path in sorted(folder.rglob("*")):
            # A linked policy or key is saved by its content; a profile's links lead outside it.
            stray = folder in profiles and path.is_symlink()
            if path.is_file() and not stray and path not in about_store:
                yield path


def _add(tar: tarfile.TarFile, path: Path, name: str, still: Path) -> None:
    """By way of a copy, since a file that changes length while it is added breaks the archive."""
    shutil.copyfile(path, still)
    tar.add(still, name)


def restore(archive: Path, home: Home) -> None:
    """Unpack into a home that holds nothing yet."""
    if any(any((home.root / name).glob("*")) for name in _FOLDERS):
        raise OperatorError(f"{home.root} is in use as a home. Restore into a new one with --home.")
    home.root.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.root, prefix=".restore-") as scratch:
        draft = Home(Path(scratch)).prepare()
        try:
            with tarfile.open(archive, "r:gz") as tar:
                for member in tar:
                    _unpack(tar, member, draft.root)
                while tar.fileobj.read(io.DEFAULT_BUFFER_SIZE):  # gzip checks its sum at the end
                    pass
            if not (draft.root / _DATABASE).is_file():
                raise tarfile.ReadError("it holds no database")
        except (tarfile.TarError, EOFError, zlib.error, BadGzipFile) as error:
            raise OperatorError(f"{archive} is not a whole Doorstep backup: {error}.") from None
        open_store(draft).close()
        for name in _FOLDERS:
            (draft.root / name).rename(home.root / name)


def _unpack(tar: tarfile.TarFile, member: tarfile.TarInfo, root: Path) -> None:
    parts = Path(member.name).parts
    content = tar.extractfile(member) if member.isfile() else None
    if not content or len(parts) < 2 or parts[0] not in _FOLDERS or ".." in parts:
        raise tarfile.ReadError(f"it holds {member.name!r}")
    for depth in range(2, len(parts)):
        root.joinpath(*parts[:depth]).mkdir(mode=0o700, exist_ok=True)
    with open(root / member.name, "wb", opener=_private) as file:
        shutil.copyfileobj(content, file)
