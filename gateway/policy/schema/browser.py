"""The `browser:` section."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from gateway.policy.schema.values import (
    Duration,
    PositiveSize,
    Section,
    Size,
    Timeout,
    full_path,
    requires,
)

Count = Annotated[int, Field(ge=1)]
_ENOUGH_TO_START = requires(lambda size: size >= 256 * 2**20, "Chromium needs at least 256MiB")


class Browser(Section):
    """The pool of browser sessions."""

    executable: Annotated[Path, AfterValidator(lambda path: full_path(path, "program"))] | None = (
        None
    )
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
    idle: Timeout = 600
    """A browser that gets no command for this long is stopped. Its session is kept."""
    evict_after: Duration = 60
    """In a full pool, a browser with no client that has been idle this long gives up its place."""
    lifetime: Timeout = 12 * 3600
    """A browser is stopped after running this long. Its session is kept."""
    start_timeout: Timeout = 60
    """How long Chromium may take to start, or to answer the gateway."""
    max_memory: Annotated[Size, _ENOUGH_TO_START] = 2**30
    """All the processes of one browser. Past it the browser is stopped. Its session is kept."""
    max_message: Size = 128 * 2**20
    """One CDP message, and what a session's clients may leave half sent, or unread, in all."""
    max_values: Count = 500_000
    """The JSON values in one CDP command, and a quarter of those that a page may give an action."""
    max_storage: PositiveSize = 2**31
    """What sites keep in one session's IndexedDB, caches and private file systems."""
    max_files: Size = 2**30
    """The uploads and downloads that one session keeps."""
    action_timeout: Timeout = 45
    """How long one action, such as a navigation or a click, may take."""
    settle: Timeout = 10
    """The longest wait for a page's scripts to finish, after an action or in a render."""
    max_snapshot: Count = 100_000
    """The most characters of a snapshot in one reply."""
    handover_timeout: Timeout = 30 * 60
    """How long a session waits for a person, and stays with one."""
    max_trace: Size = 200 * 2**20
    """A session's trace stops recording at this size."""
