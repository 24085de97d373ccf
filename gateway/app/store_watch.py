"""Following the store: its changes, its outages and its soundness."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from gateway.instances import flag_store_lost
from gateway.runtime import Runtime
from gateway.store.changes import POLL_SECONDS
from gateway.store.database import WAYS_BACK, StoreLost, StoreUnavailable

log = logging.getLogger(__name__)
_CHECK_SECONDS = 2
_REST = 500  # times as long as a check took, so that a large file is not read all day


def watch_store(rt: Runtime, cut_off: Callable[[], Awaitable[None]], *, pages: bool) -> None:
    """Apply changes, and `cut_off` all traffic if the store is lost. `pages` checks those too."""
    told, flags = False, []

    async def follow() -> None:
        nonlocal told
        was_up = rt.changes.reachable
        try:
            await rt.changes.sync()
        except StoreLost as error:
            if not told:
                told = True
                log.error("Refusing all traffic. %s %s", error.cause, WAYS_BACK)
                with suppress(OSError):  # its folder may have gone too
                    flags.append(flag_store_lost(rt.home))
                await cut_off()
        except StoreUnavailable as error:
            if was_up:
                log.error("The database is unavailable: %s", error.cause)
        else:
            if not was_up:
                log.info("The database is back")

    async def check() -> None:
        began = time.monotonic()
        await rt.store.read(rt.store.check)
        await asyncio.sleep(_REST * (time.monotonic() - began))

    rt.every(POLL_SECONDS, follow)
    if pages and not rt.store.shared:
        rt.every(_CHECK_SECONDS, check)
