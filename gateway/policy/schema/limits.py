"""The `limits:` section."""

from pydantic import PositiveInt

from gateway.policy.schema.values import Duration, PositiveSize, Section, Size, Timeout


class Limits(Section):
    """What one client or site can make the gateway hold or wait for."""

    head_size: PositiveSize = 64 * 1024
    """The largest request or response head."""
    head_fields: PositiveInt = 256
    """The most fields in a head."""
    head_timeout: Timeout = 10
    """How long a client may take to send a request's head."""
    dns_timeout: Timeout = 5
    """For looking up a name."""
    connect_timeout: Timeout = 10
    """For the connection and its TLS handshake."""
    idle_timeout: Timeout = 15 * 60
    """How long a request in progress may pass no bytes."""
    keep_alive: Timeout = 2 * 60
    """How long an unused connection stays open."""
    drain: Duration = 30
    """How long requests in progress may run on after SIGTERM."""
    kept_body: Size = 10 * 1024 * 1024
    """The largest request body kept for an approval or a paid retry."""
    kept_bodies: Size = 512 * 1024 * 1024
    """The most memory for all such bodies, API calls, and replies being searched or judged."""
    connections: PositiveInt = 10_000
    """The most client connections at once."""
    operator_connections: PositiveInt = 256
    """The same for the operator's port."""
    requests: PositiveInt = 4096
    """The most requests in progress at once."""
    streams: PositiveInt = 100
    """The most of them on one HTTP/2 connection."""
