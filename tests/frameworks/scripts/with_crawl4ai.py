import asyncio
import sys

from crawl4ai import AsyncWebCrawler


async def main(url):
    async with AsyncWebCrawler() as crawler:
        print((await crawler.arun(url)).markdown)


asyncio.run(main(sys.argv[1]))
