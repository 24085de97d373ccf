"""A fetched page, and the memory that keeps it for its later slices."""

import sys
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from gateway.fetch.extract.document import Document, Format
from gateway.model.body import nothing
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply
from gateway.model.target import Target
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock

Key = tuple[str, str, str | None]  # principal, address, session
View = tuple[Format, bool]  # and whether it is the whole page


@dataclass(slots=True)
class StoredResponse:
    """One reply from a site, whole and decompressed."""

    status: int
    content_type: str
    body: bytes
    location: str | None = None
    cookies: list[str] = field(default_factory=list)
    signals: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    approved: bool = False  # a person let the request through
    kept_until: float | None = None  # set when it was bought
    partial: str | None = None  # why a bought body is not whole

    def head(self) -> Reply:
        return Reply(self.status, "", Headers({"Content-Type": self.content_type}), nothing)


@dataclass(slots=True)
class Hop:
    target: Target
    approved: bool


@dataclass(slots=True)
class Page:
    hops: list[Hop]
    copy: StoredResponse
    view: View
    document: Document
    version: str
    rendered: bool = False
    cached: bool = False
    classified: str | None = None

    @property
    def target(self) -> Target:
        return self.hops[-1].target

    @property
    def size(self) -> int:
        links = sum(200 + len(address) + len(label) for address, label in self.document.links)
        hops = sum(1000 + 3 * len(hop.target.raw) for hop in self.hops)
        return len(self.copy.body) + sys.getsizeof(self.document.text) + links + hops


@dataclass(slots=True, eq=False)
class _Entry:
    page: Page
    agent: str
    keys: set[Key]
    size: int
    used: float


class KeptPages:
    """Each page is found by the address asked for and by its final one, for one principal only."""

    def __init__(self, policy: PolicySource, clock: Clock) -> None:
        self._policy, self._clock = policy, clock
        self._by_key: dict[Key, _Entry] = {}
        self._by_age: OrderedDict[_Entry, None] = OrderedDict()
        self._by_agent: Counter[str] = Counter()  # bytes
        self.size = 0

    def get(self, key: Key) -> Page | None:
        self.sweep()
        if not (entry := self._by_key.get(key)):
            return None
        entry.used = self._clock.steady()
        self._by_age.move_to_end(entry)
        return entry.page

    def put(self, caller: Caller, session: str | None, page: Page) -> None:
        principal = caller.principal
        keys = {(principal, hop.target.url, session) for hop in (page.hops[0], page.hops[-1])}
        for key in keys:
            self.forget(key)
        entry = _Entry(page, caller.agent, keys, page.size, self._clock.steady())
        if entry.size <= self._policy.settings.fetch.keep_size:
            self._by_key.update(dict.fromkeys(keys, entry))
            self._by_age[entry] = None
            self.size += entry.size
            self._by_agent[entry.agent] += entry.size
        self.sweep()

    def forget(self, key: Key) -> None:
        if entry := self._by_key.get(key):
            self._remove(entry)

    def sweep(self) -> None:
        limits = self._policy.settings.fetch
        while oldest := next(iter(self._by_age), None):
            if oldest.used + limits.keep > self._clock.steady():
                break
            self._remove(oldest)
        while self.size > limits.keep_size:  # the agent that keeps most makes the room
            [(agent, _)] = self._by_agent.most_common(1)
            self._remove(next(entry for entry in self._by_age if entry.agent == agent))

    def _remove(self, entry: _Entry) -> None:
        del self._by_age[entry]
        for key in entry.keys:
            del self._by_key[key]
        self.size -= entry.size
        self._by_agent[entry.agent] -= entry.size
