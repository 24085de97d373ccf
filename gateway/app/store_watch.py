"""Following the store: its changes, its outages and its soundness."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.app.lifecycle import repeat
from gateway.app.wiring import Parts
from gateway.instances import flag_store_lost
from gateway.store.changes import POLL_SECONDS
from gateway.store.database import WAYS_BACK, StoreLost, StoreUnavailable

log = logging.getLogger(__name__)
_CHECK_SECONDS = 2
_REST = 500  # times as long as a check took, so that a large file is not read all day


def watch_store(g: Parts, cut_off: Callable[[], Awaitable[None]], *, pages: bool) -> None:
    """Apply changes, and `cut_off` all traffic if the store is lost. `pages` checks those too."""
    told, flags = False, []

    async def follow() -> None:
        nonlocal told
        was_up = g.changes.reachable
        try:
            await g.changes.sync()
        except StoreLost as error:
            if not told:
                told = True
                log.error("Refusing all traffic. %s %s", error.cause, WAYS_BACK)
                with suppress(OSError):  # its folder may have gone too
                    flags.append(flag_store_lost(g.home))
                await cut_off()
        except StoreUnavailable as error:
            if was_up:
                log.error("The database is unavailable: %s", error.cause)
        else:
            if not was_up:
                log.info("The database is back")

    async def check() -> None:
        began = time.monotonic()
        await g.store.read(g.store.check)
        await asyncio.sleep(_REST * (time.monotonic() - began))

    g.tasks.spawn(repeat(POLL_SECONDS, follow))
    if pages and not g.store.shared:
        g.tasks.spawn(repeat(_CHECK_SECONDS, check))
