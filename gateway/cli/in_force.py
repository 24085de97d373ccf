"""The policy that commands go by: the files on disk, unless the running gateway rejected them."""

import base64
import re
import sys
from contextlib import suppress
from functools import cache

from gateway.cli.running import operator_call
from gateway.home import Home
from gateway.instances import running
from gateway.model.outcome import OperatorError
from gateway.policy.faults import Fault, Place, printable
from gateway.policy.files import PolicyFile, policy_paths
from gateway.policy.load import build_policy, faults_of, load_policy
from gateway.policy.policy import Policy


class InForce:
    """What the running gateway made of the files as they are now."""

    def __init__(self, home: Home) -> None:
        self.answered = False
        self.error: str | None = None
        self._home = home
        self._files: list[PolicyFile] = []
        for instance in running(home)[:1]:
            with suppress(OperatorError):  # one that is stopping has no say
                said = operator_call(home, instance, "POST", "/api/policy", timeout=10)
                self.answered, self.error = True, said["error"]
                self._files = [PolicyFile(n, base64.b64decode(data)) for n, data in said["files"]]

    def policy(self) -> Policy:
        if not self.error:
            return load_policy(self._home)
        _warn(self.error)
        policy = build_policy(self._files)
        policy.outdated = True
        return policy


def secret_faults(home: Home, policy: Policy) -> list[Fault]:
    """Secrets that cannot be found. A running gateway's environment counts, not this shell's."""
    from gateway.secrets import check_secrets

    gateway = InForce(home)
    if not gateway.answered:
        return faults_of(policy, home, [check_secrets])
    lines = (gateway.error or "").splitlines()
    return [Fault(Place("the running gateway"), (), line.strip()) for line in lines[1:] or lines]


def variables_named(home: Home) -> set[str]:
    """What follows `env` in the files. They need not parse, so this may find too much."""
    texts = (path.read_bytes().replace(b"\0", b"") for path in policy_paths(home.policies))
    try:
        return {name.decode() for text in texts for name in re.findall(rb"\benv\W+(\w+)", text)}
    except OSError as error:
        raise OperatorError(f"Cannot read {error.filename}: {error.strerror}.") from None


@cache  # once for a command
def _warn(error: str) -> None:
    lines = "\n".join(map(printable, error.splitlines()))
    print(f"doorstep: the gateway keeps its previous policy. {lines}", file=sys.stderr)
