"""`doorstep new-store`."""

from gateway.cli.installation import Commands, Installation

app = Commands()


@app.command()
def new_store(
    here: Installation,
) -> None:
    """Start afresh after the database was lost. Keys and policies stay; budgets start again."""
    from gateway.store.opening import start_afresh

    if remains := start_afresh(here.home, here.store_url):
        print(f"What was left of the old database is in {remains}.")
    print(
        "The home has an empty database. Every budget starts from nothing, no agent is paused, "
        "and agents need new tokens."
    )
