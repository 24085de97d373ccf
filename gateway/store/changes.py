"""How a gateway learns that a command or another replica changed what it keeps in memory."""

import asyncio
from collections.abc import Awaitable, Callable

import sqlalchemy as sa

from gateway.store import identity
from gateway.store.database import Store
from gateway.store.tables.core import changes

POLL_SECONDS = 0.25
# As text, which both engines read alike: SQLAlchemy takes longer to build an upsert than to run it.
_BUMP = sa.text(
    "INSERT INTO changes (topic, version) VALUES (:topic, 1) "
    "ON CONFLICT (topic) DO UPDATE SET version = changes.version + 1"
)


def bump(conn: sa.Connection, topic: str) -> None:
    """Announce, in the transaction that makes it, a change to `topic`."""
    conn.execute(_BUMP, {"topic": topic})


def read_versions(conn: sa.Connection) -> dict[str, int]:
    return {row.topic: row.version for row in conn.execute(sa.select(changes))}


class Changes:
    """Polls the topics' versions, and reloads what has changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._listeners: list[tuple[str, Callable[[], Awaitable[None]]]] = []
        self._seen: dict[int, int] = {}
        self._lock = asyncio.Lock()
        self._store_id: int | None = None
        self._begun = 0
        self._applied = 0
        self.reachable = False

    def subscribe(self, topic: str, reload: Callable[[], Awaitable[None]]) -> None:
        """Call `reload` before the gateway serves, and after each change, in the order asked."""
        self._listeners.append((topic, reload))

    async def sync(self) -> None:
        """Apply every change that was committed before this call."""
        asked = self._begun
        async with self._lock:
            # Each unknown token asks for this, so all who waited together share one read.
            if self._applied > asked:
                return
            self._begun += 1
            try:
                versions = await self._store.read(read_versions)
                if self._store_id not in (None, found := versions.get(identity.TOPIC)):
                    raise self._store.lose("It was emptied or replaced.")
                self._store_id = found
                for index, (topic, reload) in enumerate(self._listeners):
                    version = versions.get(topic, 0)
                    if self._seen.get(index) != version:
                        await reload()
                        self._seen[index] = version
            except Exception:
                self.reachable = False
                raise
            self._applied, self.reachable = self._begun, True
