"""`doorstep backup`."""

from pathlib import Path
from typing import Annotated

import typer

from gateway.cli.installation import Commands, Installation
from gateway.cli.running import sync
from gateway.home import Home
from gateway.model.outcome import OperatorError

app = Commands()


@app.command()
def backup(
    here: Installation,
    archive: Annotated[Path, typer.Argument(metavar="FILE.tar.gz", show_default=False)],
) -> None:
    """Copy a home, even while it runs, into one archive."""
    from gateway.store.backup import back_up

    found = Home.locate(here.given_home)
    if not found.keys.is_dir():  # a mistyped home must not pass for a good backup
        raise OperatorError(f"There is no home at {found.root}.")
    sync(found)
    with here.store() as opened:
        back_up(found, opened, archive)
    print(f"Wrote {archive}. It holds your keys and wallet: keep it encrypted.")
