"""`doorstep env`."""

import shlex

from gateway.cli.commands import Commands
from gateway.cli.common import AgentOption, JsonOption, print_json, say
from gateway.cli.installation import Installation
from gateway.cli.running import first_running

app = Commands()


@app.command()
def env(here: Installation, agent: AgentOption = "default", as_json: JsonOption = False) -> None:
    """Mint a token and print the variables that point a client at the gateway.

    Use it as: eval "$(doorstep env)"
    """
    from gateway.auth import agents
    from gateway.cli.environment import USUAL_URL, check_variables, client_variables, ensure_agent
    from gateway.policy.indexes import learn_indexes

    learn_indexes(here.home)
    check_variables(here.home, here.policy, agent)
    with here.changing() as conn:
        ensure_agent(conn, here, agent)
        token = agents.mint(conn, agent, "env").token
    if not (instance := first_running(here.home)):
        say(f"no gateway is running; assuming {USUAL_URL}.")
    variables = client_variables(here, instance, agent, token)
    if as_json:
        print_json(variables)
    else:
        print("\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items()))
