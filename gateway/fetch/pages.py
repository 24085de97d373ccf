"""A fetched page, and the memory that keeps it for its later slices."""

import sys
from collections import Counter, OrderedDict
from dataclasses import dataclass, field

from gateway.fetch.extract.document import Document, Format, Sheets
from gateway.fetch.extract.links import is_route
from gateway.model.caller import Caller
from gateway.model.stored_response import StoredResponse
from gateway.model.target import Target
from gateway.policy.source import PolicySource
from gateway.util.clock import Clock, steady

_PageKey = tuple[str, str, str | None]  # principal, address, session
View = tuple[Format, bool]  # and whether it is the whole page


@dataclass(slots=True)
class Hop:
    """An address on the way to a page, and whether a person let its request through."""

    target: Target
    approved: bool


@dataclass(slots=True)
class FetchedPage:
    """A response with its text, and the hops that led to it."""

    hops: list[Hop]
    copy: StoredResponse
    view: View
    document: Document
    version: str
    rendered: bool = False
    cached: bool = False
    classified: str | None = None
    born: float = field(default_factory=steady)  # when the site sent or confirmed it
    fragment: str = ""  # that a browser drew it for
    sheets: Sheets | None = None  # as they were when its text was first made

    def shows(self, fragment: str) -> bool:
        """Whether it is also the page for this fragment of its address."""
        return fragment == self.fragment or not (self.rendered or is_route(fragment))

    @property
    def url(self) -> str:
        route = f"#{self.fragment}" if is_route(self.fragment) else ""
        return self.target.url + route

    @property
    def target(self) -> Target:
        return self.hops[-1].target

    @property
    def size(self) -> int:
        links = sum(200 + len(address) + len(label) for address, label in self.document.links)
        hops = sum(1000 + 3 * len(hop.target.raw) for hop in self.hops)
        document = self.document
        rest = sys.getsizeof(
            repr((document.meta, document.image, document.passages, document.outline))
        )
        sheets = sum(200 + len(at) + each.size for at, each in (self.sheets or {}).items())
        return len(self.copy.body) + sys.getsizeof(document.text) + links + hops + sheets + rest


@dataclass(slots=True, eq=False)
class _Entry:
    page: FetchedPage
    agent: str
    keys: set[_PageKey]
    size: int
    used: float


class KeptPages:
    """Each page is found by the address asked for and by its final one, for one principal only."""

    def __init__(self, policy: PolicySource, clock: Clock) -> None:
        self._policy, self._clock = policy, clock
        self._by_key: dict[_PageKey, _Entry] = {}
        self._by_age: OrderedDict[_Entry, None] = OrderedDict()
        self._by_agent: Counter[str] = Counter()  # bytes
        self.size = 0

    def get(self, key: _PageKey) -> FetchedPage | None:
        self.sweep()
        if not (entry := self._by_key.get(key)):
            return None
        entry.used = self._clock.steady()
        self._by_age.move_to_end(entry)
        return entry.page

    def put(self, caller: Caller, session: str | None, page: FetchedPage) -> None:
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

    def forget(self, key: _PageKey) -> None:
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
