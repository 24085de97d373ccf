"""Which store a home uses, so that an empty or strange one is never taken for it.

A store is given a random number when it is made, and the home keeps a note of it in `keys/`.
"""

import json
import secrets
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from gateway.home import Home, write_private
from gateway.model.outcome import OperatorError
from gateway.store.database import upsert
from gateway.store.tables.core import audit, changes

NOTE = "store.json"
TOPIC = "store"  # the number is this topic's version, so each poll for changes checks it too


@dataclass(frozen=True)
class StoreNote:
    """What `keys/store.json` says of the home's store."""

    id: int
    shared: bool  # the store is in PostgreSQL


def read_note(home: Home) -> StoreNote | None:
    try:
        return StoreNote(**json.loads((home.keys / NOTE).read_bytes()))
    except FileNotFoundError:
        return None
    except (ValueError, TypeError):
        raise OperatorError(
            f"{home.keys / NOTE} is damaged. Delete it to have it made again from the database."
        ) from None


def write_note(home: Home, note: StoreNote) -> None:
    write_private(home.keys / NOTE, json.dumps(asdict(note)).encode())


def id_of(conn: sa.Connection) -> int | None:
    number: int | None = conn.scalar(sa.select(changes.c.version).where(changes.c.topic == TOPIC))
    return number


def has_history(conn: sa.Connection) -> bool:
    """Every gateway that has used a store has recorded its policy there."""
    return conn.scalar(sa.select(audit.c.seq).limit(1)) is not None


def stamp(conn: sa.Connection, number: int | None = None) -> int:
    number = number or secrets.randbits(52) + 1
    upsert(conn, changes, {"topic": TOPIC, "version": number})
    return number
