import asyncio
import os
import sys

from browser_use import Browser


async def main(url, chromium):
    browser = Browser(
        executable_path=chromium,
        headless=True,
        chromium_sandbox=os.geteuid() != 0,
        enable_default_extensions=False,  # it would download them
    )
    await browser.start()
    await browser.navigate_to(url)
    print(await browser.get_state_as_text())
    await browser.kill()


asyncio.run(main(*sys.argv[1:]))
