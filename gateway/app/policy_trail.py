"""Recording in the audit chain each policy that comes into force."""

import asyncio
import hashlib
from collections import deque
from contextlib import suppress

import sqlalchemy as sa

from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.policy.files import policy_paths, read_files
from gateway.policy.load import digest_of
from gateway.policy.source import PolicySource
from gateway.store import audit
from gateway.store.database import Store, StoreUnavailable, lock

_EVENT = "policy.changed"


class PolicyTrail:
    """Notes each new policy, and writes it down once the store can take it."""

    def __init__(self, home: Home, policy: PolicySource, store: Store) -> None:
        self._home, self._policy, self._store = home, policy, store
        self._last = ""
        self._waiting: deque[tuple[str, str]] = deque(maxlen=1000)  # for the store to come back
        self._lock = asyncio.Lock()

    async def start(self) -> None:
        self.note("start")
        await self.flush()

    def note(self, seen: str = "reload") -> None:
        if (digest := self._policy.current.digest) != self._last:
            self._last = digest
            self._waiting.append((digest, seen))

    async def flush(self) -> None:
        async with self._lock:
            with suppress(StoreUnavailable):
                while self._waiting:
                    digest, seen = self._waiting[0]
                    files = await asyncio.to_thread(self._files, digest)
                    await self._store.write(_record, digest, seen, files)
                    self._waiting.popleft()

    def _files(self, digest: str) -> dict[str, str] | None:
        """Each file's SHA-256, unless they have changed again. Their text may hold a password."""
        with suppress(OperatorError, OSError):
            files = read_files(policy_paths(self._home.policies))
            if digest_of(files) == digest:
                return {file.name: hashlib.sha256(file.data).hexdigest() for file in files}
        return None


def _record(conn: sa.Connection, digest: str, seen: str, files: dict[str, str] | None) -> None:
    lock(conn, "audit")  # each replica reports the same change
    last = audit.search(conn, 1, event=_EVENT)
    previous = last[0]["data"].get("digest") if last else None
    if digest != previous:
        data = {"digest": digest, "previous": previous, "seen": seen, "files": files}
        audit.append(conn, _EVENT, data)
