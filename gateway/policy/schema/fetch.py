"""The `fetch:` section."""

from pydantic import NonNegativeInt, PositiveInt

from gateway.policy.schema.values import PositiveSize, Section, Timeout

_MIB = 1024 * 1024


class Fetch(Section):
    """The limits of the fetch API."""

    max_size: PositiveSize = 20 * _MIB
    """The largest page, after decompression."""
    max_redirects: NonNegativeInt = 10
    """The most redirects that one fetch follows."""
    timeout: Timeout = 60
    """For a whole fetch: queueing, redirects, rendering and extraction."""
    max_chars: PositiveInt = 20_000
    """The length of a slice when the request names none."""
    max_slice: PositiveInt = 1_000_000
    """The longest slice, in characters, whatever the request asks for."""
    max_links: NonNegativeInt = 1000
    """The most links listed beside a page's text."""
    style_sheets: bool = True
    """Whether a page's linked style sheets are read."""
    memory: PositiveSize = 256 * _MIB
    """For the bodies, text and replies of all fetches in progress. One agent gets about half."""
    keep: Timeout = 15 * 60
    """How long a page is kept for its later slices, from the last slice read."""
    keep_size: PositiveSize = 128 * _MIB
    """Memory for kept pages. The agent that keeps most loses those read longest ago."""
    keep_paid: Timeout = 24 * 3600
    """How long a page that was paid for is kept in the store."""
    keep_paid_size: PositiveSize = 1024 * _MIB
    """Room in the store for paid pages. While it is full, fetch buys nothing."""
    max_paid_size: PositiveSize = 64 * _MIB
    """In place of `max_size`, for a page that was paid for."""
    workers: PositiveInt = 2
    """The most processes that extract text."""
    worker_time: Timeout = 20
    """The CPU time that extracting one page may take."""
    worker_memory: PositiveSize = 1024 * _MIB
    """The memory that one worker may use (enforced on Linux)."""
