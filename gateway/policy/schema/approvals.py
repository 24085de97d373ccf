"""The `approvals:` section."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveInt

from gateway.policy.schema.values import Duration, Many, Section, Timeout


def _origin(value: str) -> str:
    parts = urlsplit(value.strip())
    plain = not (parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc)
    if parts.scheme not in ("http", "https") or not parts.hostname or not plain or parts.port == 0:
        raise ValueError("write an address such as https://doorstep.example.com, with no path")
    default = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.lower().removesuffix(default)}"


class Approvals(Section):
    """The inbox, its notifications and the console's address."""

    expires: Timeout = 3600
    """How long a ticket waits for a person."""
    use_within: Timeout = 15 * 60
    """How long an approval stays good, and how long a denial answers the same request."""
    max_pending: PositiveInt = 20
    """The most tickets that one agent, with all its grants, may have waiting."""
    max_pending_total: PositiveInt = 200
    """The most tickets waiting from all agents together."""
    max_per_hour: PositiveInt = 300
    """The most tickets that one agent may open in an hour."""
    max_wait: Duration = 300
    """The longest that one call may wait on a ticket."""
    max_allow: Duration = 86400
    """The longest that a person may allow a rule for."""
    retention: Timeout = 30 * 86400
    """How long a closed ticket is kept. The audit record stays."""
    notify: Many[str] = ()
    """Apprise addresses, such as ntfys://host/topic, that are told of each new ticket."""
    notify_every: Duration = 10
    """The shortest time between notifications. Tickets that arrive within it share one."""
    console_url: Annotated[str, AfterValidator(_origin)] | None = None
    """Where people open the console, if by a host name. Links use it; other names are refused."""
    console_session: Timeout = 12 * 3600
    """How long a sign-in to the console lasts."""
