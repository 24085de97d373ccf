"""`doorstep env`."""

import json
import shlex
import sys

import typer

from gateway.cli.common import (
    AgentOption,
    HomeOption,
    JsonOption,
    StoreOption,
    changing,
    load_policy,
    locate,
)
from gateway.instances import running

app = typer.Typer()
_USUAL_URL = "http://127.0.0.1:8402"


@app.command()
def env(
    agent: AgentOption = "default",
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Mint a token and print the variables that point a client at the gateway.

    Use it as: eval "$(doorstep env)"
    """
    from gateway.auth import agents
    from gateway.cli.environment import check_agent, client_variables
    from gateway.cli.variables import check_variables
    from gateway.policy.indexes import learn_indexes

    found = locate(home)
    learn_indexes(found)
    policy = load_policy(found)
    check_variables(found, policy, agent)
    with changing(found, store) as conn:
        check_agent(conn, policy, agent)
        token = agents.mint(conn, agent, "env").token
    instance = next(iter(running(found)), None)
    if not instance:
        print(f"doorstep: no gateway is running; assuming {_USUAL_URL}.", file=sys.stderr)
    url = instance.public_url if instance else _USUAL_URL
    variables = client_variables(found, policy, url, instance, agent, token)
    if as_json:
        print(json.dumps(variables, indent=1))
    else:
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
