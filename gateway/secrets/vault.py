"""The values in force, and those lately in force, which a site may still echo."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from gateway.home import Home
from gateway.model.call import Call
from gateway.model.outcome import OperatorError
from gateway.policy.policy import Policy
from gateway.policy.schema.secrets import Secret
from gateway.secrets import values
from gateway.secrets.mask import Mask
from gateway.secrets.oauth.tokens import TokenFile, Tokens
from gateway.secrets.scope import cookie_name
from gateway.secrets.spellings import DISTINCTIVE
from gateway.util.files import file_stamp

T = TypeVar("T")
_REMEMBERED = 8  # earlier values, for each host


class Watched(Generic[T]):
    """What a file holds now. One `stat` a look, so a change by anyone applies at once."""

    def __init__(self, path: Path | None, load: Callable[[], T]) -> None:
        self._path, self._load = path, load
        self._stamp: str | None = None
        self.value: T | None = None
        self.fault = ""

    def look(self) -> bool:
        """Whether it changed."""
        stamp = file_stamp(self._path) if self._path else ""
        if stamp == self._stamp and not self.fault:
            return False
        before, self._stamp = self.value, stamp
        try:
            self.value, self.fault = self._load(), ""
        except OperatorError as fault:
            self.value, self.fault = None, str(fault)
        return self.value != before


class VaultEntry:
    """One secret of the policy."""

    def __init__(self, secret: Secret, rule: str | None, home: Home) -> None:
        self.secret, self.rule = secret, rule
        self.given: Watched[str] | None = None
        self.tokens: Watched[Tokens] | None = None
        if source := values.source_of(secret):
            self.given = Watched(values.path_of(source, home), partial(values.read, source, home))
        if secret.oauth:
            file = TokenFile(home, secret.oauth)
            self.tokens = Watched(file.path, file.load)

    def look(self) -> bool:
        return sum(each.look() for each in (self.given, self.tokens) if each) > 0

    @property
    def cookies(self) -> list[str]:
        """The names of the cookies that it sets."""
        if self.secret.cookie:
            return [self.secret.cookie]
        line = self.given.value if self.given and self.secret.field.lower() == "cookie" else None
        return [cookie_name(pair) for pair in (self.secret.lead + line).split(";")] if line else []

    def values(self) -> list[str]:
        found = list(self.tokens.value.values) if self.tokens and self.tokens.value else []
        return [*found, self.given.value] if self.given and self.given.value else found

    def echoes(self) -> list[str]:
        """What to mask in replies. Masking a PIN or a user's name would break the site's pages."""
        if not self.secret.fill:
            return self.values()
        return [v for v in self.values() if self.secret.kind != "text" and len(v) >= DISTINCTIVE]


class Vault:
    """The policy's secrets by host, with a mask for each host."""

    def __init__(self, home: Home, policy: Policy) -> None:
        self._home = home
        self._policy: Policy | None = None
        self._known: dict[str, list[str]] = {}
        self.entries: list[VaultEntry] = []
        self.of_host: dict[str, dict[int, VaultEntry]] = {}
        self.masks: dict[str, Mask] = {}
        self.retired = Mask(())  # of hosts that no longer have a secret
        self.everything = Mask(())
        self.in_files = Mask(())
        self._elsewhere = Mask(())  # for a host that has no secret
        self._widened: dict[str, Mask] = {}
        self._retired: list[str] = []
        self._codes: list[str] = []
        self.follow(policy)

    def follow(self, policy: Policy) -> None:
        if policy is self._policy:
            return
        self._policy = policy
        self.entries = [
            VaultEntry(secret, policy.where("secrets", n), self._home)
            for n, secret in enumerate(policy.settings.secrets)
        ]
        of_host: dict[str, dict[int, VaultEntry]] = defaultdict(dict)
        for n, entry in enumerate(self.entries):
            entry.look()
            for host in entry.secret.hosts:
                of_host[host][n] = entry
        self.of_host = dict(of_host)
        self._rebuild()

    def look(self, entries: Iterable[VaultEntry]) -> None:
        if sum(entry.look() for entry in entries):
            self._rebuild()

    def own_mask(self, call: Call) -> Mask | None:
        """For the host's secrets. The policy may have dropped one while this request carried it."""
        return self.masks.get(call.target.host, self.retired if call.decision.secret_host else None)

    def mask_for(self, call: Call) -> Mask:
        """For those, and for the long values of other hosts, which may have passed them on."""
        if not (own := self.own_mask(call)):
            return self._elsewhere
        host = call.target.host if own is not self.retired else ""
        if host not in self._widened:
            self._widened[host] = own.widened(self._elsewhere)
        return self._widened[host]

    def learn(self, host: str, value: str) -> None:
        """Mask a value that is about to be sent, even if its file has moved on again."""
        known = self._known.setdefault(host, [])
        if value not in known:
            known.insert(0, value)
            self.masks.pop(host, None)
            self._rebuild()

    def learn_code(self, code: str) -> None:
        """Mask a one-time code in records and cards. In a script, its digits could be anything."""
        self._codes = [code, *self._codes[:_REMEMBERED]]
        self._rebuild()

    def _rebuild(self) -> None:
        known, masks = {}, {}
        for host, entries in self.of_host.items():
            now = [value for entry in entries.values() for value in entry.echoes()]
            before = self._known.get(host, [])
            known[host] = now + [value for value in before if value not in now][:_REMEMBERED]
            same = host in self.masks and known[host] == before
            masks[host] = self.masks[host] if same else Mask(known[host])
        if gone := [v for host, each in self._known.items() if host not in known for v in each]:
            self._retired = gone + self._retired[:_REMEMBERED]
            self.retired = Mask(self._retired)
        self._known, self.masks = known, masks
        lists = (*known.values(), self._retired, self._codes, *(e.values() for e in self.entries))
        self.everything = Mask(value for each in lists for value in each)
        echoes = (value for each in (*known.values(), self._retired) for value in each)
        self.in_files = Mask((), foreign=echoes)
        self._elsewhere = Mask((), foreign=(value for each in known.values() for value in each))
        self._widened = {}
