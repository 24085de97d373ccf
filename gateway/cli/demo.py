"""`doorstep demo`."""

import asyncio
import os
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.common import Launch, flag
from gateway.cli.installation import Installation

app = typer.Typer()
_AGENT = "demo"


@app.command()
def demo(
    wait: Annotated[bool, flag("--wait/--no-wait", "Keep the console open until Ctrl-C.")] = True,
    launch: Launch = True,
) -> None:
    """Drive a real gateway through a few sites on loopback, and leave a payment to approve.

    It needs no internet, pays no real money, and uses a home of its own that it removes.
    """
    # The user's own home, store, certificate and wallet are not the demo's.
    for name in [name for name in os.environ if name.startswith("DOORSTEP_")]:
        del os.environ[name]
    asyncio.run(_until_stopped(wait, launch))


async def _until_stopped(wait: bool, launch: bool) -> None:
    """A signal cancels the tour, and never the clearing up after it."""
    async with AsyncExitStack() as stack:
        show = asyncio.create_task(_show(stack, wait, launch))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, show.cancel)
        with suppress(asyncio.CancelledError):
            await show


async def _show(stack: AsyncExitStack, wait: bool, launch: bool) -> None:
    from gateway.demo.screen import Screen

    screen = Screen()
    screen.title("Doorstep demo", "A real gateway and a few sites, all on this machine.")

    import aiohttp
    import yaml

    from gateway.auth import agents
    from gateway.cli.console import open_in_browser, sign_in_link
    from gateway.cli.temporary import a_gateway
    from gateway.demo import sites, tour
    from gateway.signing.keyfiles import KeyFile

    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="doorstep-demo-")))
    here = Installation(folder)
    home = here.home
    listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
    world = sites.DemoSites(folder / "sites", listener)
    (home.policies / "demo.yaml").write_text(yaml.safe_dump(sites.policy(world), sort_keys=False))
    with here.changing() as conn:
        bearer = {"Authorization": f"Bearer {agents.mint(conn, _AGENT, 'demo').token}"}
    await stack.enter_async_context(world.serving(KeyFile.of(home, here.policy)))
    # This blocks on purpose: a gateway that is half started cannot be cleared away.
    gateway = stack.enter_context(a_gateway(here))
    api = await stack.enter_async_context(aiohttp.ClientSession(gateway.agents_url, headers=bearer))

    guide = tour.Tour(world, api, screen)
    approval = await guide.walk()
    if not wait:
        return
    # In a checkout the command is in a virtual environment that need not be active.
    beside = shlex.quote(str(Path(sys.executable).with_name("doorstep")))
    program = "doorstep" if shutil.which("doorstep") else beside
    command = f"{program} --home {shlex.quote(str(folder))}"
    screen.say("The payment waits for you, and no real money moves. Open the console:", "bold")
    screen.to_copy(sign_in_link(here))
    screen.say("Or from another terminal:")
    screen.to_copy(f"{command} approvals approve {approval}")
    screen.say("Ctrl-C ends the demo and removes its home.", "dim")
    if launch:  # in a thread: some browsers return only when they close
        threading.Thread(target=open_in_browser, args=[here], daemon=True).start()
    await guide.finish(approval)
    screen.say("The console stays open until Ctrl-C, with each decision and its reason. Try:")
    screen.to_copy(f"{command} log")
    screen.to_copy(f"{command} run -- curl -i {world.url(sites.WALLED)}")
    screen.say("Then put a real agent behind it:")
    screen.to_copy(f"{program} run -- python agent.py")
    await asyncio.Event().wait()
