"""The `manners:` section."""

from typing import Annotated

from pydantic import NonNegativeInt, PositiveInt

from gateway.policy.schema.values import Duration, Section, Size, Timeout, requires

_RFC_SIZE = requires(lambda n: n >= 500 * 1024, "must be at least 500KiB, as RFC 9309 requires")
_RFC_AGE = requires(lambda seconds: seconds <= 86400, "must be at most 24h, as RFC 9309 requires")


class Manners(Section):
    """robots.txt and back-off."""

    robots_size: Annotated[Size, _RFC_SIZE] = 512 * 1024
    """How much of a robots.txt is read, after decompression."""
    robots_ttl: Annotated[Timeout, _RFC_AGE] = 3600
    """How long a robots.txt is used before it is fetched again."""
    robots_timeout: Timeout = 10
    """How long fetching a robots.txt may take, on top of the site's `max_wait`."""
    robots_cache: Size = 64 * 1024 * 1024
    """The memory for robots.txt files; the least recently used go first."""
    max_crawl_delay: Duration = 86400
    """A longer `Crawl-delay` is read as this."""
    max_backoff: Timeout = 15 * 60
    """The longest hold when a site sends no `Retry-After`."""
    asset_concurrency: PositiveInt = 32
    """The most requests for one site's assets at once, unless a rule sets `concurrency`."""
    loop_after: NonNegativeInt = 3
    """How many refusals in a row start a cool-down. 0 turns the loop breaker off."""
    loop_cooldown: Timeout = 30
    """How long such a request is then answered without asking the site."""
