import asyncio
import os
import sys

from mcp import ClientSession, StdioServerParameters, stdio_client


async def main(url, chromium):
    program = os.path.join(os.environ["NODE_PATH"], "@playwright/mcp/cli.js")
    args = [program, "--headless", "--isolated", "--executable-path", chromium]
    args += ["--no-sandbox"] if os.geteuid() == 0 else []
    server = StdioServerParameters(command="node", args=args, env=dict(os.environ))
    async with stdio_client(server) as streams, ClientSession(*streams) as client:
        await client.initialize()
        await client.call_tool("browser_navigate", {"url": url})
        print((await client.call_tool("browser_snapshot", {})).content[0].text)


asyncio.run(main(*sys.argv[1:]))
