"""`doorstep console`."""

import os
import sys
import time
import webbrowser
from contextlib import suppress
from typing import Annotated

import typer

from gateway.cli.common import HomeOption, StoreOption, changing, load_policy, locate
from gateway.cli.person import person
from gateway.cli.running import find
from gateway.doors.console import signin
from gateway.home import Home
from gateway.model.outcome import OperatorError

app = typer.Typer()


def sign_in_link(home: Home, store: str | None = None, name: str | None = None) -> str:
    public = None
    with suppress(OperatorError):  # a fault in the policy is a reason to open the console
        public = load_policy(home).settings.approvals.console_url
    address = public or find(home).operator_url
    with changing(home, store) as conn:
        links = signin.SignIns(home.operator_secret())
        return address + links.new_link(conn, name or person(), time.time())


@app.command()
def console(
    name: Annotated[
        str | None,
        typer.Option("--as", metavar="NAME", help="The name on your decisions; else your login."),
    ] = None,
    launch: Annotated[
        bool, typer.Option("--open/--no-open", help="Open it in this machine's browser.")
    ] = True,
    sign_out: Annotated[
        bool, typer.Option("--sign-out-all", help="End every sign-in and unused link instead.")
    ] = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Print a link that signs one browser in to the console, and open it."""
    found = locate(home)
    if sign_out:
        with changing(found, store) as conn:
            signin.end_all(conn)
        print("Every browser is signed out.")
        return
    minutes = signin.LINK_SECONDS // 60
    link = sign_in_link(found, store, name)
    print(f"This link signs one browser in, within {minutes} minutes:", file=sys.stderr)
    print(link)
    if launch and sys.stdout.isatty() and has_desktop():
        # A link of its own, so that the printed one is still good for another browser.
        webbrowser.open(sign_in_link(found, store, name))


def has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
