"""`doorstep holds`."""

from datetime import timedelta
from typing import Annotated, Literal

import typer

from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, flag, option, show
from gateway.cli.installation import Installation
from gateway.model.outcome import OperatorError, Refusal
from gateway.model.target import Target, as_url
from gateway.operations.operator import traffic
from gateway.pacing.holds import HoldKey

app = Commands(help="Sites that are being left alone, and why.", no_args_is_help=True)


@app.command("list")
def list_(here: Installation, as_json: JsonOption = False) -> None:
    """List the holds in force, longest first."""
    rows = here.read(traffic.list_holds)
    if not as_json:
        rows = [
            row | {"on": row["place"], "left": timedelta(seconds=row["seconds_left"])}
            for row in rows
        ]
    show(rows, ["on", "scope", "covers", "left", "agent", "why"], as_json, "No site is being held.")


@app.command()
def clear(
    here: Installation,
    site: Annotated[
        str | None,
        typer.Argument(
            metavar="[SITE]", help="A site, host or address. Leave it out to lift every hold."
        ),
    ] = None,
    everything: Annotated[bool, flag("--all", "Lift every hold.")] = False,
    scope: Annotated[
        Literal["site", "assets", "api"] | None,
        typer.Option(help="Lift only the one hold that is listed on SITE with this scope."),
    ] = None,
    credential: Annotated[str, option("ID", "With --scope api: the credential, as listed.")] = "",
) -> None:
    """Lift holds before their time. The sites asked for them, so do this with a reason."""
    if site is not None and everything:
        raise OperatorError("Give either a site or --all.")
    target = None if site is None else _target(site)
    if (scope and not target) or (credential and scope != "api"):
        raise OperatorError("--scope needs a site, and --credential needs --scope api.")
    one = HoldKey(scope, target.host, credential) if scope and target else None
    lifted = here.write(traffic.clear_holds, one or target)
    for hold in lifted:
        print(f"Lifted the hold on {hold.place} ({hold.covers}).")
    if not lifted:
        what = "such hold" if one else "hold"
        print(f"There is no {what} on {target.host}." if target else "No site is being held.")


def _target(site: str) -> Target:
    try:
        return Target.parse(as_url(site))
    except Refusal as refusal:
        mend = "Name a site as `doorstep holds list` does."
        raise OperatorError(f"{refusal.detail} {mend}") from None
