"""Which kind of traffic a request is. An asset is only a claim, which `evidence` follows up."""

from gateway.model.call import Call, Door
from gateway.model.rules import Kind
from gateway.policy.policy import Policy

_DOCUMENTS = frozenset({"document", "iframe", "frame", "fencedframe", "embed", "object"})


def claimed_kind(call: Call, policy: Policy) -> tuple[Kind, bool]:
    """The call's kind, given its rules, and whether it is a browser's navigation."""
    kind = call.rules.kind
    if call.method == "CONNECT":
        return Kind.TUNNEL, False
    if kind is Kind.TUNNEL:  # plain HTTP or fetch: there is no TLS to leave closed
        return Kind.API, False
    if kind is Kind.PAGE and call.door is Door.PROXY:
        navigates = _navigates(call)
        if navigates is not None and policy.agent(call.caller.agent).browser:
            return Kind.PAGE if navigates else Kind.ASSET, navigates
    return kind, False


def _navigates(call: Call) -> bool | None:
    """Whether a browser is loading a document, or something for one. None for other clients."""
    headers = call.headers
    # Node's fetch sends Sec-Fetch-Mode too, but only browsers send a destination.
    if destination := headers.get("Sec-Fetch-Dest"):
        mode = headers.get("Sec-Fetch-Mode")
        return mode == "navigate" or (destination in _DOCUMENTS and mode != "no-cors")
    # Browsers leave Sec-Fetch-* off WebSockets and plain HTTP.
    if not (call.request.upgrade or call.target.scheme == "http"):
        return None
    if not (call.caller.session or headers.get("User-Agent", "").startswith("Mozilla/")):
        return None
    if "Upgrade-Insecure-Requests" in headers:
        return True
    return False if call.caller.session or "Referer" in headers or "Origin" in headers else None
