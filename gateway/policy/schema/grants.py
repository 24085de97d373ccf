"""The `grants:` section."""

from pydantic import PositiveInt

from gateway.policy.schema.values import Section, Timeout


class GrantLimits(Section):
    """How long grants last, and how many an agent can make."""

    default_ttl: Timeout = 3600
    """The life of a grant that has no parent and names no `ttl`."""
    max_ttl: Timeout = 30 * 86400
    """The longest life of a grant."""
    max_depth: PositiveInt = 8
    """The most grants in one chain."""
    max_names: PositiveInt = 100
    """The most hosts, and the most sessions, that one grant names."""
    max_live: PositiveInt = 1000
    """With this many live grants, an agent can make no more."""
    max_per_hour: PositiveInt = 3600
    """The most grants that an agent can make in an hour. Each is audited for good."""
