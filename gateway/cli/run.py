"""`doorstep run`."""

import os
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import urlsplit

import typer

from gateway.cli.commands import Commands
from gateway.cli.common import AgentOption, flag, option
from gateway.cli.installation import Installation
from gateway.cli.running import sync
from gateway.instances import running
from gateway.model.outcome import OperatorError

if TYPE_CHECKING:
    from gateway.auth.grants.terms import OperatorTerms

app = Commands()


@app.command(context_settings={"allow_interspersed_args": False})
def run(
    here: Installation,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    agent: AgentOption = "default",
    local: Annotated[
        list[int] | None,
        option("PORT", "Also reach this port of localhost, besides the command's own. Repeatable."),
    ] = None,
    sandbox: Annotated[
        bool, flag("--sandbox", "Make the gateway the command's only way out, and hide the home.")
    ] = False,
    *,
    terms: "OperatorTerms",
) -> None:
    """Run a command through the gateway, starting one if none runs.

    With any option from --allow to --session, the command gets a grant in place of the agent's
    whole authority. The grant ends with the command.
    """
    from gateway.auth import leases
    from gateway.cli.child import RefusalReporter, run_child
    from gateway.cli.environment import (
        child_environment,
        client_variables,
        leased_token,
        task_token,
    )
    from gateway.cli.sandbox import Sandbox
    from gateway.cli.temporary import a_gateway
    from gateway.cli.tokenless import tokenless_variables
    from gateway.observe.search import Filter
    from gateway.policy.indexes import learn_indexes

    box = Sandbox(here) if sandbox else None
    learn_indexes(here.home)
    with (
        a_gateway(here) as instance,
        leased_token(here, agent, "run") as minted,
        here.store() as store,
        box or nullcontext(),
    ):
        reporter = RefusalReporter(store, Filter(token_id=minted.id, refused=True))
        ports = _checked(local or [], here)
        token, *grants = (
            task_token(here, minted, terms) if terms.model_fields_set else (minted.token,)
        )
        leases.describe(here.home, minted.id, leases.Run(os.getpid(), ports, tuple(grants)))
        instance = box.seen_inside(instance) if box else instance
        ours = client_variables(here, instance, agent, token)
        ours |= tokenless_variables(instance, Path(ours["SSL_CERT_FILE"]), own_loopback=sandbox)
        environ = child_environment(here, agent, ours, granted=token != minted.token)
        forwarded = (*ports, *instance.run_ports)
        start = partial(box.start, instance, f"{agent}:{token}", forwarded) if box else None
        code = run_child(command, environ, reporter.report, start)
        sync(here.home)
        reporter.report()
    raise typer.Exit(code)


def _checked(ports: list[int], here: Installation) -> tuple[int, ...]:
    instances = running(here.home)
    urls = (url for each in instances for url in (each.agents_url, each.operator_url))
    gateways = {urlsplit(url).port for url in urls}
    gateways.update(*(each.run_ports for each in instances))
    for port in ports:
        if not 0 < port < 2**16:
            raise OperatorError(f"--local takes a port from 1 to 65535, not {port}.")
        if port in gateways:
            raise OperatorError(f"--local cannot open {port}, which is the gateway's own port.")
    return tuple(ports)
