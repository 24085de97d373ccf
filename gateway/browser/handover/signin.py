"""All that passes from a person's visit to the agent: cookies, and what the sites stored."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass

from gateway.browser.cdp.pipe import CommandFailed
from gateway.browser.errors import browser_gone
from gateway.browser.handover.visit import Visit
from gateway.browser.pool import Pool
from gateway.browser.session import Session
from gateway.browser.tabs import TabMonitor, browser_error

# `Object.entries` would miss an item that is named like a method, such as `key`.
READ_TAB = """() => {
  const names = [...Array(sessionStorage.length)].map((_, at) => sessionStorage.key(at));
  return [location.origin, names.map((name) => [name, sessionStorage.getItem(name)])];
}"""
_SEED_TAB = """(([origin, entries]) => {
  if (location.origin !== origin || sessionStorage.length) return;
  for (const [name, value] of entries) sessionStorage.setItem(name, value);
})(%s)"""


@dataclass
class SignIn:
    """What is left to pass on once the session's profile has the rest."""

    tab: object = None  # the first tab's origin and session storage
    whole: bool = True  # false if the sites' storage could not be copied


async def take(visit: Visit, session: Session) -> SignIn:
    """The cookies are on disk on return, and the storage once the browser has been restarted."""
    chromium, taken = session.chromium, SignIn()
    seconds = chromium.settings.start_timeout
    try:
        async with asyncio.timeout(seconds / 3):
            jar = await chromium.pipe.call("Storage.getCookies", browserContextId=visit.context_id)
            await chromium.set_cookies(jar["cookies"])
        await chromium.save_cookies()
    except CommandFailed:
        raise browser_gone() from None
    try:
        async with asyncio.timeout(seconds):
            await visit.answer(accept=False)
            with suppress(browser_error(), IndexError):  # an error page has no storage
                taken.tab = await visit.pages[0].evaluate(READ_TAB)
            taken.whole = await visit.storage.copy_to(visit.browser.contexts[0])
    except (browser_error(), TimeoutError):
        taken.whole = False
    return taken


async def reopen(pool: Pool, session: Session, taken: SignIn, url: str, seconds: float) -> None:
    """Open the page that the agent wanted, in the restarted browser."""
    browser = await pool.playwright.connect(session)
    context = browser.contexts[0]
    try:
        with suppress(browser_error(), TimeoutError):  # the agent will see how it went
            async with asyncio.timeout(seconds):
                tab = context.pages[0] if context.pages else await context.new_page()
                if taken.tab:
                    await tab.add_init_script(_SEED_TAB % json.dumps(taken.tab))
                watch = TabMonitor(tab)
                await tab.goto(url, wait_until="commit", timeout=0)
                await watch.settle(2, 0.2)
    finally:
        await browser.close()
