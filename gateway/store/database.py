"""Transactions on the store.

Work is a plain function of a `Connection`, so the gateway (on a thread) and the commands
(directly) share it. A write is durable when it returns.
"""

import asyncio
import logging
import os
import sqlite3
import time
import zlib
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy import Connection, Engine, exc

from gateway.home import Home
from gateway.model.outcome import OperatorError, Outcome, Refusal
from gateway.util.time_slice import in_progress

if TYPE_CHECKING:
    from sqlalchemy.dialects.postgresql import Insert

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")
SQLITE_FILE = "doorstep.db"
_THREADS = 4
_QUIET_SECONDS = 60
WAYS_BACK = (
    "Going on would forget what was spent, paused and revoked. Stop any gateway on this home. "
    "Then put the database back, restore a backup with `doorstep restore FILE --home NEW`, "
    "or start afresh with `doorstep new-store`."
)


@dataclass(eq=False)
class StoreUnavailable(Refusal):
    """The store cannot be used for now."""

    outcome: Outcome = Outcome.ERROR
    reason: str = "store_unavailable"
    detail: str = "The gateway cannot use its database."
    mend: str | None = "Check the database and its disk; service resumes by itself."
    status: int = 503
    retry_after: float | None = 5
    cause: str = ""  # for the operator alone: it can name hosts and files


@dataclass(eq=False)
class StoreLost(StoreUnavailable):
    """The store is gone, replaced or damaged. Unlike an outage, this does not pass."""

    detail: str = "The gateway's database is lost or damaged."
    mend: str | None = WAYS_BACK
    retry_after: float | None = None


class _SqliteFile:
    """The SQLite file. Open connections would go on using one that was removed or replaced."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        self._seen = path.stat()

    def fault(self) -> str | None:
        seen = self._seen
        try:
            found = self.path.stat()
        except FileNotFoundError:
            return f"{self.path} was removed."
        except OSError as error:
            raise StoreUnavailable(cause=str(error)) from error
        if not os.path.samestat(seen, found):
            return f"{self.path} was replaced."
        if found.st_size < seen.st_size:  # nothing of ours shrinks it
            return f"{self.path} was emptied or overwritten."
        self._seen = found
        return None


# Without temp_store, a statement of many rows keeps its undo log in a file outside the home.
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "temp_store=MEMORY")
_SQLITE_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_POSTGRES_DAMAGE = ("42P01", "XX001", "XX002")  # undefined_table, data_corrupted, index_corrupted


class Store:
    """The database, SQLite or PostgreSQL, and the threads that work on it."""

    def __init__(self, home: Home, url: str | None = None) -> None:
        self._home = home
        self.url = url
        self.shared = url is not None  # other gateways may be using it too
        self._file = None if url else _SqliteFile(home.state / SQLITE_FILE)
        self.engine = _postgres(url) if url else _sqlite(home.state / SQLITE_FILE)
        self.lost: str | None = None  # why; from then on every transaction is refused
        self._quiet_until = 0.0
        # SQLite has one writer; a queue here is fairer than its busy loop.
        self._writers = ThreadPoolExecutor(_THREADS if url else 1, "store-write")
        self._readers = ThreadPoolExecutor(_THREADS, "store-read")

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[Connection]:
        """A transaction on this thread, for commands. The gateway uses `read` and `write`."""
        self._check_file()
        options: dict[str, Any] = {"write": write, "home": self._home}
        try:
            with self.engine.connect() as conn, conn.execution_options(**options).begin():
                yield conn
        except (exc.DBAPIError, exc.TimeoutError) as error:
            cause = getattr(error, "orig", error)
            if _is_damage(cause):
                raise self.lose(f"It is damaged: {str(cause).splitlines()[0]}.") from error
            if isinstance(error, exc.OperationalError | exc.InterfaceError | exc.TimeoutError):
                raise StoreUnavailable(cause=str(cause)) from error
            raise
        if write:
            self._check_file()  # a commit to a file that has just gone is not durable

    def lose(self, cause: str) -> StoreLost:
        self.lost = self.lost or cause
        return StoreLost(cause=self.lost)

    def confirm(self) -> None:
        """Refuse if the store is known to be lost. It does no I/O."""
        if self.lost:
            raise StoreLost(cause=self.lost)

    def check(self, conn: Connection, but: Collection[str] = ()) -> None:
        """Read each SQLite page, `but` those of some tables. PostgreSQL minds its own."""
        if self.shared:
            return
        conn.exec_driver_sql("PRAGMA shrink_memory")  # a cached page would hide a damaged one
        tables = set(sa.inspect(conn).get_table_names()).difference(but)
        quote = conn.dialect.identifier_preparer.quote_identifier
        for scope in map(quote, tables) if but else ["1"]:
            verdict = conn.exec_driver_sql(f"PRAGMA quick_check({scope})").scalars().all()[0]
            if verdict != "ok":
                raise self.lose(f"It is damaged: {verdict.splitlines()[-1]}.")

    def _check_file(self) -> None:
        self.confirm()
        if self._file and (fault := self._file.fault()):
            raise self.lose(fault)

    async def read(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        job = partial(self._run, False, lambda conn: work(conn, *args, **kwargs))
        with in_progress:
            return await asyncio.get_running_loop().run_in_executor(self._readers, job)

    async def write(
        self, work: Callable[Concatenate[Connection, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Commit `work`, or roll it back if it raises. Once begun, cancelling does not stop it."""
        job = partial(self._run, True, lambda conn: work(conn, *args, **kwargs))
        try:
            with in_progress:
                return await asyncio.get_running_loop().run_in_executor(self._writers, job)
        except StoreUnavailable as error:
            # On a full disk reads still work, so nothing else would tell the operator.
            if not self.lost and time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + _QUIET_SECONDS
                log.error("Cannot write to the database: %s", error.cause)
            raise

    def _run(self, write: bool, work: Callable[[Connection], T]) -> T:
        with self.transaction(write=write) as conn:
            return work(conn)

    def close(self) -> None:
        self._writers.shutdown()
        self._readers.shutdown()
        self.engine.dispose()


# Frequent statements are built once: SQLAlchemy takes longer to build one than to run it.
_LOCK = sa.select(sa.func.pg_advisory_xact_lock(sa.bindparam("number", type_=sa.BigInteger)))


def lock(conn: Connection, name: str) -> None:
    """Hold `name` against every other writer until the transaction ends."""
    if conn.dialect.name == "postgresql":  # a SQLite write already holds the whole database
        conn.execute(_LOCK, {"number": zlib.crc32(name.encode())})


def insert_into(conn: Connection, table: sa.Table) -> "Insert":
    """An INSERT with the ON CONFLICT clauses that both engines have."""
    return _insert(conn.dialect.name, table)


def _insert(dialect: str, table: sa.Table) -> "Insert":
    if dialect == "postgresql":
        from sqlalchemy.dialects.postgresql import insert
    else:
        from sqlalchemy.dialects.sqlite import insert  # type: ignore[assignment]
    return insert(table)


def upsert(conn: Connection, table: sa.Table, row: dict[str, Any], **changes: Any) -> None:
    """Insert `row`; where its primary key exists, apply `changes`, by default the row itself."""
    if changes:
        statement = insert_into(conn, table).values(row)
        conn.execute(
            statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes)
        )
    else:
        conn.execute(_replacing(conn.dialect.name, table, tuple(row)), row)


@cache
def _replacing(dialect: str, table: sa.Table, names: tuple[str, ...]) -> "Insert":
    statement = _insert(dialect, table)
    given = {name: statement.excluded[name] for name in names}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=given)


def _is_damage(error: object) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # the rest is the extended code
    return code in _SQLITE_DAMAGE or getattr(error, "sqlstate", None) in _POSTGRES_DAMAGE


def _sqlite(path: Path) -> Engine:
    engine = sa.create_engine(
        # With `rw`, a new connection never makes an empty file in place of a missing one.
        sa.URL.create(
            "sqlite", database=path.absolute().as_uri(), query={"mode": "rw", "uri": "1"}
        ),
        connect_args={"timeout": 10, "isolation_level": None},
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _record: object) -> None:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    @sa.event.listens_for(engine, "begin")
    def begin(conn: Connection) -> None:
        write = conn.get_execution_options().get("write", True)
        conn.exec_driver_sql("BEGIN IMMEDIATE" if write else "BEGIN")

    return engine


def _postgres(url: str) -> Engine:
    if not url.startswith(("postgresql://", "postgres://", "postgresql+psycopg://")):
        raise OperatorError("--store takes a postgresql:// address. Leave it out to use SQLite.")
    try:
        address = sa.make_url(url).set(drivername="postgresql+psycopg")
    except (exc.ArgumentError, ValueError):
        raise OperatorError("--store is not a valid postgresql:// address.") from None
    return sa.create_engine(
        address,
        pool_size=2 * _THREADS,
        pool_pre_ping=True,
        hide_parameters=True,
        connect_args={"connect_timeout": 3, "tcp_user_timeout": 10_000},
    )
