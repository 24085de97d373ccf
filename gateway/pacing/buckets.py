"""The arithmetic of a rate: a bucket that each request fills by one and that drains steadily.

A request may go while the level is at most `burst - 1`. So any span of t seconds holds at most
`burst + t / interval` requests. The level is a count, so a new rate applies at once.
"""

from typing import NamedTuple

from gateway.util.ttl_cache import TTLCache

GRAIN = 1e-6  # seconds; less than this is rounding
_MOST = 200_000


class RateLimit(NamedTuple):
    """One rate, with its burst."""

    key: str  # its kind, then whose it is
    interval: float
    burst: int

    @property
    def kind(self) -> str:
        return self.key.partition(" ")[0]


class Bucket(NamedTuple):
    """How much of a limit's burst was in use at one moment."""

    level: float = 0.0
    at: float = 0.0
    expires: float = 0.0  # when it will be empty

    def level_at(self, limit: RateLimit, now: float) -> float:
        return max(0.0, self.level - max(0.0, now - self.at) / limit.interval)

    def wait(self, limit: RateLimit, now: float, ahead: int = 0) -> float:
        """Seconds until a request may go, when `ahead` others go first."""
        if self.level + ahead + 1 <= limit.burst:
            return 0.0
        return max(0.0, (self.level_at(limit, now) + ahead + 1 - limit.burst) * limit.interval)

    def add(self, limit: RateLimit, now: float, count: float) -> "Bucket":
        level = max(0.0, self.level_at(limit, now) + count)
        return Bucket(level, now, now + level * limit.interval)

    def restart(self, limit: RateLimit, now: float) -> "Bucket":
        """Count the gap from now, as if the last request had only just gone."""
        return self.add(limit, now, max(0.0, 1 - self.level_at(limit, now)))

    def refund(self, limit: RateLimit, now: float) -> "Bucket":
        return self.add(limit, now, -1)


EMPTY = Bucket()


class Buckets:
    """The buckets that are not yet empty."""

    def __init__(self) -> None:
        self.kept: TTLCache[str, Bucket] = TTLCache(_MOST)

    def get(self, limit: RateLimit, now: float) -> Bucket:
        bucket = self.kept.get(limit.key, now) or EMPTY
        if bucket.at > now:  # saved before a restart, by a clock that has been set back since
            bucket = bucket.add(limit, now, 0)
            self.put(limit.key, bucket, now)
        return bucket

    def put(self, key: str, bucket: Bucket, now: float) -> None:
        self.kept.put(key, bucket, now, bucket.expires)

    def take(self, limit: RateLimit, now: float) -> None:
        bucket = self.get(limit, now).add(limit, now, 1)
        self.kept.put(limit.key, bucket, now, bucket.expires)
