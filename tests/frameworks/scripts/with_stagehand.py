import asyncio
import sys

from stagehand import Stagehand, local_browser


async def main(url, chromium):
    browser = await local_browser.launch(executable_path=chromium, headless=True)
    stagehand = await Stagehand.create(browser=browser)
    page = await browser.context.new_page()
    await page.goto(url)
    print(await page.evaluate("document.body.innerText"))
    await stagehand.close()
    await browser.close()


asyncio.run(main(*sys.argv[1:]))
