"""`doorstep mcp`."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace

from gateway.cli.access import ActAsOption, access
from gateway.cli.commands import Commands
from gateway.cli.installation import Installation

app = Commands()


@app.command()
def mcp(here: Installation, agent: ActAsOption = None) -> None:
    """Serve MCP on stdio, starting a gateway if none runs.

    With DOORSTEP_URL and DOORSTEP_TOKEN set, and no --home or --agent, it uses that gateway.
    """
    from gateway.cli.mcp_relay import StdioRelay

    # A copy each time, since a gateway that is found again may have another policy.
    with ExitStack() as held:
        asyncio.run(StdioRelay(lambda: access(replace(here), agent, "mcp"), held).serve())
