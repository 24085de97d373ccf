"""What an operator can do, each thing written once for the commands and the console.

An operation is a plain function of a transaction and the `Operator` who asks. Its caller commits,
and then has the gateway catch up.
"""

from dataclasses import dataclass

from gateway.home import Home


@dataclass(frozen=True)
class Operator:
    """The person who asks for an operation, on which home and when."""

    name: str  # as the audit record has it
    home: Home
    now: float
