"""What an operator can do, each thing written once for the commands and the console.

An operation is a plain function of a transaction and the `Operator` who asks. Its caller commits,
and then has the gateway catch up.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from gateway.home import Home

if TYPE_CHECKING:
    from sqlalchemy import Connection

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate["Connection", "Operator", P], T]


@dataclass(frozen=True)
class Operator:
    """The person who asks for an operation, on which home and when."""

    name: str  # as the audit record has it
    home: Home
    now: float
