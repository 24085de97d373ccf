"""Whether the running gateway would send the `env:` secrets that this command was given."""

import os

from gateway.cli.common import plain, say
from gateway.cli.running import operator_call
from gateway.home import Home
from gateway.instances import running
from gateway.model.outcome import OperatorError
from gateway.policy.policy import Policy
from gateway.secrets import values


def check_variables(home: Home, policy: Policy, agent: str) -> None:
    """A temporary gateway has the environment of the command that started it, and no other's."""
    own = (each for each in policy.settings.secrets if not each.agents or agent in each.agents)
    sources = {
        source.env: source
        for source in map(values.source_of, own)
        # A command under `doorstep run` has the placeholder, which stands for the gateway's value.
        if source and source.env and os.environ.get(source.env) != values.PLACEHOLDER
    }
    if not sources or not (instance := next(iter(running(home)), None)):
        return
    ours = {name: values.fingerprint(name, home) for name in sources}
    differing = operator_call(home, instance, "POST", "/api/policy/variables", ours)["differing"]
    # Whoever runs `doorstep serve` gives it keys so that commands need none.
    if not (names := [name for name in differing if instance.temporary or os.environ.get(name)]):
        return
    what = plain(" and ".join(values.describe(sources[name]) for name in names))
    if instance.temporary:
        raise OperatorError(
            f"Another command started the gateway that runs now (process {instance.pid}), with "
            f"another value in {what}. That value would be sent for this command too. Wait for "
            "the other to end, set the same value, or give this command its own --home."
        )
    say(f"`doorstep serve` has another value in {what}, and sends its own.")
