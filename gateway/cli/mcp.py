"""`doorstep mcp`."""

from dataclasses import replace

from gateway.cli.access import ActAsOption, access
from gateway.cli.installation import Commands, Installation

app = Commands()


@app.command()
def mcp(here: Installation, agent: ActAsOption = None) -> None:
    """Serve MCP on stdio, starting a gateway if none runs.

    With DOORSTEP_URL and DOORSTEP_TOKEN set, and no --home or --agent, it uses that gateway.
    """
    import asyncio

    from gateway.cli.mcp_relay import StdioRelay

    # A copy each time, since a gateway that is found again may have another policy.
    with StdioRelay(lambda: access(replace(here), agent, "mcp")) as relay:
        asyncio.run(relay.serve())
