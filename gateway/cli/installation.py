"""A command's way into the home, the store and the policy."""

import getpass
import inspect
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

import typer

from gateway.cli.common import HomeOption, StoreOption, load_policy, locate
from gateway.cli.running import sync
from gateway.home import Home
from gateway.operations.operator import Operator

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from gateway.policy.policy import Policy
    from gateway.store.database import Store

P = ParamSpec("P")
T = TypeVar("T")
Work = Callable[Concatenate["Connection", Operator, P], T]


@dataclass(frozen=True)
class Installation:
    """The home and store that `--home` and `--store` name. Neither is touched until it is used."""

    given_home: Path | None = None
    store_url: str | None = None

    @cached_property
    def home(self) -> Home:
        return locate(self.given_home)

    @cached_property
    def policy(self) -> "Policy":
        return load_policy(self.home)

    def operator(self) -> Operator:
        try:
            name = getpass.getuser()
        except (KeyError, OSError):  # a container's user often has no name
            name = f"user {os.getuid()}"
        return Operator(name, self.home, time.time())

    def store(self) -> closing["Store"]:
        from gateway.store.opening import open_store

        return closing(open_store(self.home, self.store_url))

    @contextmanager
    def reading(self) -> Iterator["Connection"]:
        """A view of the store, with the running gateway's latest records in it."""
        sync(self.home)
        with self.store() as store, store.transaction(write=False) as conn:
            yield conn

    @contextmanager
    def changing(self) -> Iterator["Connection"]:
        """A transaction. When the block ends, every gateway on this machine has applied it."""
        with self.store() as store, store.transaction() as conn:
            yield conn
        sync(self.home)

    def read(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.reading() as conn:
            return work(conn, self.operator(), *args, **kwargs)

    def write(self, work: Work[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        with self.changing() as conn:
            return work(conn, self.operator(), *args, **kwargs)


class Commands(typer.Typer):
    """A command that takes an `Installation` first gets `--home` and `--store` as options."""

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Callable[..., None]], Any]:
        register = super().command(*args, **kwargs)

        def add(command: Callable[..., None]) -> Callable[..., None]:
            def run(home: HomeOption = None, store: StoreOption = None, **given: Any) -> None:
                command(Installation(home, store), **given)

            first, *own = inspect.signature(command).parameters.values()
            if first.annotation is not Installation:
                return register(command)
            *shared, _ = inspect.signature(run).parameters.values()
            run.__signature__ = inspect.Signature([*own, *shared])  # type: ignore[attr-defined]
            return register(wraps(command)(run))

        return add
