"""A map that forgets: entries expire, and the oldest make room."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


class TTLCache(Generic[K, V]):
    """Each `put` clears a little, so that no call ever sweeps the whole map."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity  # for the weights together
        self._entries: OrderedDict[K, tuple[V, float, int]] = OrderedDict()
        self._weight = 0

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def weight(self) -> int:
        return self._weight

    def get(self, key: K, now: float) -> V | None:
        entry = self._entries.get(key)
        return entry[0] if entry and entry[1] > now else None

    def touch(self, key: K) -> None:
        self._entries.move_to_end(key)

    def put(self, key: K, value: V, now: float, expires: float, weight: int = 1) -> None:
        known = self.drop(key)
        if not known:
            for _ in range(2):
                oldest = next(iter(self._entries), key)
                if self.get(oldest, now) is None:
                    self.drop(oldest)
        while self._entries and self._weight + weight > self.capacity:
            self.drop(next(iter(self._entries)))
        self._entries[key] = (value, expires, weight)
        self._weight += weight

    def drop(self, key: K) -> bool:
        entry = self._entries.pop(key, None)
        if entry:
            self._weight -= entry[2]
        return entry is not None

    def items(self, now: float) -> Iterator[tuple[K, V]]:
        return ((key, entry[0]) for key, entry in self._entries.items() if entry[1] > now)
