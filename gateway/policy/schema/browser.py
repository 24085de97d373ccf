"""`browser:` the pool of sessions."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from gateway.policy.schema.values import Duration, Section, Size


def _full_path(path: Path) -> Path:
    if not (path := path.expanduser()).is_absolute():
        raise ValueError("give the program's full path")
    return path


def _positive(value: float) -> float:
    if value <= 0:
        raise ValueError("must be more than zero")
    return value


def _enough_to_start(size: int) -> int:
    if size < 256 * 2**20:
        raise ValueError("Chromium needs at least 256MiB")
    return size


Count = Annotated[int, Field(ge=1)]
Span = Annotated[Duration, AfterValidator(_positive)]


class Browser(Section):
    executable: Annotated[Path, AfterValidator(_full_path)] | None = None
    """Chromium or Chrome. By default the one on PATH, else Playwright's."""
    headless: bool = True
    """`false` shows each browser's window on the gateway's display."""
    sandbox: bool = True
    """Chromium's sandbox. It cannot run as root, and is off there."""
    spare: Literal["after_first_use", "always", "never"] = "after_first_use"
    """When browsers are kept warm for the next new sessions."""
    spares: Count = 1
    """How many. A burst of more new sessions than this starts the rest cold."""
    max_running: Count = 8
    """Browsers that one gateway runs at once, beside the spares."""
    max_running_per_agent: Count = 4
    """Browsers that one gateway runs at once for one agent and its grants."""
    max_sessions_per_agent: Count = 100
    """Sessions that one agent and its grants keep, running or not."""
    max_clients: Count = 16
    """CDP connections to one session."""
    queue: Annotated[int, Field(ge=0)] = 32
    """Requests that may wait for a browser."""
    max_wait: Duration = 30
    """How long a request waits for a browser."""
    idle: Span = 600
    """A browser that gets no command for this long is stopped. Its session is kept."""
    evict_after: Duration = 60
    """In a full pool, a browser with no client that has been idle this long gives up its place."""
    lifetime: Span = 12 * 3600
    """A browser is stopped after running this long. Its session is kept."""
    start_timeout: Span = 60
    """How long Chromium may take to start, or to answer the gateway."""
    max_memory: Annotated[Size, AfterValidator(_enough_to_start)] = 2**30
    """All the processes of one browser. Past it the browser is stopped. Its session is kept."""
    max_message: Size = 128 * 2**20
    """One CDP message, and what a session's clients may leave half sent, or unread, in all."""
    max_values: Count = 500_000
    """The JSON values in one CDP command, and a quarter of those that a page may give an action."""
    max_storage: Annotated[Size, AfterValidator(_positive)] = 2**31
    """What sites keep in one session's IndexedDB, caches and private file systems."""
    max_files: Size = 2**30
    """The uploads and downloads that one session keeps."""
    action_timeout: Span = 45
    """How long one action, such as a navigation or a click, may take."""
    settle: Span = 10
    """The longest wait for a page's scripts to finish, after an action or in a render."""
    max_snapshot: Count = 100_000
    """The most characters of a snapshot in one reply."""
    handover_timeout: Span = 30 * 60
    """How long a session waits for a person, and stays with one."""
    max_trace: Size = 200 * 2**20
    """A session's trace stops recording at this size."""
