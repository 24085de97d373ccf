"""`doorstep mcp`."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from typing import Annotated

import typer

from gateway.cli.access import ActAsOption, access
from gateway.cli.commands import Commands
from gateway.cli.installation import Installation
from gateway.model.mcp import Toolset

app = Commands()


@app.command()
def mcp(
    here: Installation,
    tools: Annotated[Toolset, typer.Option(help="`fetch` lists only the reading tools.")] = "all",
    agent: ActAsOption = None,
) -> None:
    """Serve MCP on stdio, starting a gateway if none runs.

    With DOORSTEP_URL and DOORSTEP_TOKEN set, and no --home or --agent, it uses that gateway.
    """
    from gateway.cli.mcp_relay import StdioRelay

    # A copy each time, since a gateway that is found again may have another policy.
    with ExitStack() as held:
        asyncio.run(StdioRelay(lambda: access(replace(here), agent, "mcp"), held, tools).serve())
