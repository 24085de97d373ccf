"""`log:` and `metrics:`."""

from pydantic import PositiveInt

from gateway.policy.schema.values import Duration, Section


class Log(Section):
    """How much of the decision log is kept."""

    retention: Duration = 30 * 86400
    """How long a decision record is kept."""
    max_rows: PositiveInt = 1_000_000
    """The most decision records kept; the oldest go first."""


class MetricLimits(Section):
    """How many label values the metrics may have."""

    max_sites: PositiveInt = 200
    """The most distinct `site` labels; further sites are counted as `other`."""
    max_agents: PositiveInt = 50
    """The most distinct `agent` labels; further agents are counted as `other`."""
