"""`doorstep run`."""

from typing import Annotated

import typer

from gateway.cli import grant_options as option
from gateway.cli.common import AgentOption
from gateway.cli.installation import Commands, Installation
from gateway.cli.running import sync

app = Commands()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    here: Installation,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", show_default=False)],
    agent: AgentOption = "default",
    allow: option.Allow = None,
    method: option.Method = None,
    budget: option.Budget = None,
    requests: option.Requests = None,
    ttl: option.Ttl = None,
    intent: option.Intent = None,
    person: option.Person = None,
    session: option.Session = None,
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

    terms = option.terms_from(allow, method, budget, requests, ttl, intent, person, session)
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
