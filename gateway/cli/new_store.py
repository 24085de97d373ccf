"""`doorstep new-store`."""

import typer

from gateway.cli.common import HomeOption, StoreOption, locate

app = typer.Typer()


@app.command()
def new_store(home: HomeOption = None, store: StoreOption = None) -> None:
    """Start afresh after the database was lost. Keys and policies stay; budgets start again."""
    from gateway.store.opening import start_afresh

    if remains := start_afresh(locate(home), store):
        print(f"What was left of the old database is in {remains}.")
    print(
        "The home has an empty database. Every budget starts from nothing, no agent is paused, "
        "and agents need new tokens."
    )
