"""`doorstep run`."""

from typing import TYPE_CHECKING, Annotated

import typer

from gateway.cli.commands import Commands
from gateway.cli.common import AgentOption
from gateway.cli.installation import Installation
from gateway.cli.running import sync

if TYPE_CHECKING:
    from gateway.auth.grants.terms import OperatorTerms

app = Commands()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    here: Installation,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    agent: AgentOption = "default",
    *,
    terms: "OperatorTerms",
) -> None:
    """Run a command through the gateway, starting one if none runs.

    With any option from --allow to --session, the command gets a grant in place of the agent's
    whole authority. The grant ends with the command.
    """
    from gateway.cli.child import RefusalReporter, run_child
    from gateway.cli.environment import (
        child_environment,
        client_variables,
        leased_token,
        task_token,
    )
    from gateway.cli.temporary import a_gateway
    from gateway.observe.search import Filter
    from gateway.policy.indexes import learn_indexes

    learn_indexes(here.home)
    with (
        a_gateway(here) as instance,
        leased_token(here, agent, "run") as minted,
        here.store() as store,
    ):
        reporter = RefusalReporter(store, Filter(token_id=minted.id, refused=True))
        token = task_token(here, minted, terms) if terms.model_fields_set else minted.token
        ours = client_variables(here, instance, agent, token)
        environ = child_environment(here, agent, ours, granted=token != minted.token)
        code = run_child(command, environ, reporter.report)
        sync(here.home)
        reporter.report()
    raise typer.Exit(code)
