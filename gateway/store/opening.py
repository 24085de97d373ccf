"""Choosing a home's store and making it ready.

A home never falls back to an empty store by accident: that would reset every budget.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from gateway.home import Home, write_private
from gateway.instances import claim, store_flagged_lost
from gateway.model.outcome import OperatorError
from gateway.store import identity, migrate
from gateway.store.aging import settled
from gateway.store.database import SQLITE_FILE, WAYS_BACK, Store, StoreLost, StoreUnavailable, lock
from gateway.store.identity import StoreNote

REMEMBERED = "store.url"


class CannotOpenStore(OperatorError):
    """The home's store is missing, empty, damaged or another home's."""

    def __init__(self, what: str) -> None:
        super().__init__(f"Cannot use the database. {what} {WAYS_BACK}")


@dataclass(frozen=True)
class _KnownStore:
    """What a home knows of its store. Read first, since another process may be making both."""

    url: str | None = None
    note: StoreNote | None = None
    served: bool = False  # these two are all that a home last used by 0.1.0 has to show
    keyed: bool = False  # it has the keys that a first start makes, which outlast `state/`

    @classmethod
    def of(cls, home: Home) -> "_KnownStore":
        note, served = identity.read_note(home), (home.state / "running").exists()
        keyed = all((home.keys / name).exists() for name in ("ca.pem", "operator.token"))
        return cls(store_url(home, None), note, served, keyed)

    @property
    def used(self) -> bool:
        return bool(self.url or self.note or self.served or self.keyed)


def store_url(home: Home, given: str | None) -> str | None:
    path = home.keys / REMEMBERED
    return given or (path.read_text().strip() if path.exists() else None)


def open_store(home: Home, given: str | None = None, *, remember: bool = False) -> Store:
    known = _KnownStore.of(home)
    url, path = given or known.url, home.state / SQLITE_FILE
    if not url and known.note and known.note.shared:
        raise CannotOpenStore("This home's state is in PostgreSQL: give its address with --store.")
    # Before SQLite sees it: it would discard the write-ahead log of an empty file.
    if not url and known.used and not (path.exists() and path.stat().st_size):
        raise CannotOpenStore(f"{path} is {'empty' if path.exists() else 'missing'}.")
    # That gateway's write-ahead log would make a file that was swapped in look sound.
    if not url and store_flagged_lost(home):
        raise CannotOpenStore(f"{path} was replaced or damaged under the running gateway.")
    with _opening(home, url) as store:
        number, made = _make_ready(home, store, known)
        if made or remember or url == known.url:
            _remember(home, known, url, number)
    settled(home)  # a reading to judge the clock by later
    return store


def start_afresh(home: Home, given: str | None = None) -> Path | None:
    """Give a home whose store is lost an empty one. Returns where the old file's remains went."""
    with claim(home, shared=False):
        known = _KnownStore.of(home)
        url = given or known.url
        if url == known.url and _is_sound(home):
            raise OperatorError("This home's database is sound, so it was left as it is.")
        remains = None if url else _set_aside(home)
        with _opening(home, url) as store, closing(store), store.transaction() as conn:
            lock(conn, "migrate")
            migrate.revive(conn)
            if identity.has_history(conn):
                raise OperatorError("That database is in use. Give --store an empty one.")
            number = identity.stamp(conn)
        _remember(home, known, url, number)
        return remains


@contextmanager
def _opening(home: Home, url: str | None) -> Iterator[Store]:
    store = Store(home, url)
    try:
        yield store
    except BaseException as error:
        store.close()
        if isinstance(error, StoreLost):
            raise CannotOpenStore(error.cause) from None
        if isinstance(error, StoreUnavailable | sa.exc.DatabaseError):
            cause = error.cause if isinstance(error, StoreUnavailable) else error.orig
            raise OperatorError(f"Cannot use the database: {cause}") from None
        raise


def _remember(home: Home, known: _KnownStore, url: str | None, number: int) -> None:
    if url and url != known.url:
        write_private(home.keys / REMEMBERED, url.encode())
    if (note := StoreNote(number, shared=bool(url))) != known.note:
        identity.write_note(home, note)


def _make_ready(home: Home, store: Store, known: _KnownStore) -> tuple[int, bool]:
    """The store's number, and whether it was empty."""
    newest = migrate.revisions()[-1]
    expected = known.note.id if known.note and store.url == known.url else None
    with store.transaction(write=False) as conn:
        number = identity.id_of(conn) if migrate.revision_of(conn) == newest else None
        if number and expected in (None, number):
            return number, False
    with store.transaction() as conn:
        lock(conn, "migrate")  # another replica may have got there first
        if (found := migrate.revision_of(conn)) is None:
            _check_may_be_new(store, known)
            migrate.create(conn)
            if store.shared:
                _move_in(home, known, conn)
        elif found != newest:
            migrate.upgrade(conn)
        if (number := identity.id_of(conn)) is None:
            # Format 0001 began without numbers, so a store may lack one and still be whole.
            if (known.note or known.served) and found and not identity.has_history(conn):
                raise CannotOpenStore("Its tables have been emptied.")
            number = identity.stamp(conn, expected)
        if expected not in (None, number):
            raise CannotOpenStore("It is not the one that this home last used.")
    return number, found is None


def _check_may_be_new(store: Store, known: _KnownStore) -> None:
    if known.used and store.url == known.url:
        raise CannotOpenStore("It is empty, though this home has used it.")
    if known.url:
        raise OperatorError(
            "That database is empty, and this home's state is in another. Move it with "
            "`doorstep backup` and `restore`, or start afresh with `doorstep new-store`."
        )


def _move_in(home: Home, known: _KnownStore, conn: sa.Connection) -> None:
    if known.used or (home.state / SQLITE_FILE).exists():
        with (
            claim(home, shared=True),
            closing(open_store(home)) as old,
            old.transaction() as source,
        ):
            migrate.copy_rows(source, conn)


def _is_sound(home: Home) -> bool:
    try:
        with closing(open_store(home)) as store, store.transaction(write=False) as conn:
            store.check(conn)
    except (CannotOpenStore, StoreLost):
        return False
    return True


def _set_aside(home: Home) -> Path | None:
    """Nothing is deleted: SQLite's `.recover` may still get rows out of a damaged file."""
    folder = home.state / f"lost-{time.time_ns()}"
    for path in list(home.state.glob(f"{SQLITE_FILE}*")):
        folder.mkdir(mode=0o700, exist_ok=True)
        path.rename(folder / path.name)
    return folder if folder.exists() else None
