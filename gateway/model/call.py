"""One request on its way along the chain: what was asked, what is decided, and what to log."""

import os
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from ipaddress import IPv4Address, IPv6Address
from operator import attrgetter
from typing import Any, NamedTuple, cast

from gateway.model.caller import Caller
from gateway.model.message import Headers, ReadHeaders, Reply, Request, Transfer
from gateway.model.outcome import Refusal, Verdict
from gateway.model.overrides import overrides
from gateway.model.rules import Kind, Rules
from gateway.model.target import Target
from gateway.model.tools import ToolCall
from gateway.model.trace import Trace

AddPayment = Callable[["Call"], Awaitable["Call"]]
"""Commits a payment, and gives the call with its credential."""

_UNJUDGED = Rules()
_BEFORE_PATH = re.compile(r"^(?:[a-z]+://[^/]*)?/?", re.IGNORECASE)


class Door(StrEnum):
    """Where a call came from."""

    PROXY = "proxy"
    FETCH = "fetch"
    MCP = "mcp"
    A2A = "a2a"
    WEBMCP = "webmcp"  # a call to a tool that a page declares
    ROBOTS = "robots"  # the gateway's own request for a robots.txt
    PROBE = "probe"  # and for evidence that a request is a program's, or a missing certificate


def new_id() -> str:
    return os.urandom(10).hex()


class Permission(NamedTuple):
    """A person's word on which a request passed an `ask` rule."""

    ticket: str | None = None  # which the request has used up
    allowance: str | None = None
    resent_for: str | None = None  # the payment ticket that lets a used one serve once more


class Loopback(NamedTuple):
    """A service on this machine that a `doorstep run` command may reach, past the address guard."""

    addresses: tuple[IPv4Address | IPv6Address, ...]
    judged: bool  # the policy's `access` and the caller's grants apply


class CacheUse(NamedTuple):
    """The entry of the shared cache that a reply came from, or is to become."""

    address: str
    slot: str
    age: float | None = None  # set if the body came from the cache
    status: int = 0


class Excepted(NamedTuple):
    """The exceptions that a person allowed and that cover a request."""

    ids: tuple[str, ...]
    lifts: frozenset[tuple[str | int, ...] | str]  # `access` keys, and reasons of robots refusals


class Result(NamedTuple):
    """How a call ended."""

    verdict: Verdict
    refusal: Refusal | None = None
    complete: bool = False  # the door passed on the whole reply


@dataclass(slots=True, eq=False)
class Decision:
    """What the stages have decided so far. Only the package that is named writes a field."""

    # doors
    from_browser: bool = False  # more than its headers show that
    # fetch
    style_sheet: bool = False  # the gateway reads it for a page, and the agent is not given it
    # auth
    loopback: Loopback | None = None
    rules: Rules = _UNJUDGED
    kind: Kind = Kind.PAGE  # also evidence and pacing, as the site shows what it is
    navigation: bool = False  # a browser is loading a document that a person could see
    excepted: Excepted | None = None
    body_methods: frozenset[str] = frozenset()  # overrides found in the body so far
    ask_each: bool = False  # an override falls under another `ask` rule, so no allowance covers it
    counted: bool = False  # against its grants' quotas
    # leaks
    leak_permissions: dict[str, Permission] | None = None  # by the digest of each key
    # robots
    crawl_delay: float = 0.0
    signals: dict[str, str] = field(default_factory=dict)  # the site's usage signals
    # tools
    tool_calls: Sequence[ToolCall] = ()
    tool_approval: Permission | None = None
    message: dict[str, Any] | None = None  # a body that is one tool call; also peers, for A2A
    # peers
    to_peer: bool = False  # the request is one of A2A's
    peer_answered: bool = False  # the reply is an A2A agent's, in JSON
    # approvals
    approval: Permission | None = None
    # cache
    cache: CacheUse | None = None
    validators: dict[str, str] | None = None  # the conditions that test a stale copy
    # payments
    add_payment: AddPayment | None = None  # set for the paid attempt
    cover: Sequence[str] = ()  # the credential's headers, if a signature must cover them
    # pacing
    false_asset: bool = False  # it was sent as an asset, and its reply is a document
    # Set for a document that left on other terms: the limits that it has waited for even so.
    prepaid: frozenset[str] | None = None  # also evidence
    # secrets
    secret_host: bool = False  # its reply is masked, even if the policy drops the secret meanwhile
    # pipeline
    waived: Refusal | None = None  # the first that a `report` mode only logged
    result: Result | None = None

    @property
    def refusal(self) -> Refusal | None:
        return self.result.refusal if self.result else None

    @property
    def failed(self) -> bool:
        """It was refused, cut off or given up by its client."""
        return self.result is not None and not self.result.complete


class Stored(NamedTuple):
    """A reply that the door already holds. It is served if the stages before the cache agree."""

    reply: Reply
    approved: bool  # a person let through the request that it answered


class _Shortcuts:
    """To what every stage reads. `attrgetter` costs a fraction of a method's call.

    In a dataclass with slots, Python 3.14 takes only a function for a property.
    """

    __slots__ = ()
    method = cast(str, property(attrgetter("request.method")))
    target = cast(Target, property(attrgetter("request.target")))
    headers = cast(ReadHeaders, property(attrgetter("request.headers")))
    rules = cast(Rules, property(attrgetter("decision.rules")))
    kind = cast(Kind, property(attrgetter("decision.kind")))


@dataclass(slots=True, eq=False)
class Call(_Shortcuts):
    """A request with its caller, and all that the chain learns about it."""

    caller: Caller
    door: Door
    request: Request
    stored: Stored | None = None
    id: str = field(default_factory=new_id)
    decision: Decision = field(default_factory=Decision)
    transfer: Transfer = field(default_factory=Transfer)
    trace: Trace = field(default_factory=Trace)

    def with_headers(self, headers: Headers) -> "Call":
        """The same call, for the rest of the chain to send with other headers."""
        method, target, _, body, upgrade = self.request
        request = Request.of(method, target, headers, body, upgrade)
        shared = (self.decision, self.transfer, self.trace)
        return Call(self.caller, self.door, request, self.stored, self.id, *shared)

    def overrides(self) -> tuple[set[str], set[str]]:
        """The other methods, and the other paths, that the site may read the request as."""
        methods, paths = overrides(self.request.headers, self.request.target.query)
        return (methods | self.decision.body_methods) - {self.request.method}, paths

    def target_at(self, override: str) -> Target:
        """The address that a path override stands for."""
        own = self.request.target
        return Target.of(own.scheme, own.host, own.port, _BEFORE_PATH.sub("/", override, count=1))

    def withheld(self, refusal: Refusal) -> Refusal:
        """Says so if the site has already answered, since the request may have had its effect."""
        if not (status := self.transfer.status):
            return refusal
        said = f"The request reached the site, which answered {status}; only the reply is withheld."
        return replace(refusal, detail=f"{refusal.detail} {said}", upstream_status=status)

    def refuse(self, refusal: Refusal, *, enforce: bool = True) -> None:
        """Refuse on the policy's behalf. Under `mode: report`, only remember it."""
        if self.decision.excepted and refusal.reason in self.decision.excepted.lifts:
            return
        if enforce and not self.rules.report_only:
            raise refusal
        self.decision.waived = self.decision.waived or refusal
