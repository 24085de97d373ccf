"""Options that several commands share, declared once and handed over as one value."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

import typer

from gateway.cli.common import HomeOption, StoreOption, locate
from gateway.cli.grant_options import terms_from
from gateway.cli.installation import Installation


def _installation(home: HomeOption = None, store: StoreOption = None) -> Installation:
    return Installation(home, store)


_MAKERS: dict[str, Callable[..., object]] = {
    "here": _installation,
    "home": locate,
    "terms": terms_from,
}


class Commands(typer.Typer):
    """A command's parameter that is named in `_MAKERS` stands for that function's options."""

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Callable[..., None]], Any]:
        register = super().command(*args, **kwargs)
        return lambda command: register(_expanded(command))


def _expanded(command: Callable[..., None]) -> Callable[..., None]:
    own = inspect.signature(command).parameters
    shared = {name: inspect.signature(_MAKERS[name]).parameters for name in own if name in _MAKERS}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, options in shared.items():
            given[name] = _MAKERS[name](**{option: given.pop(option) for option in options})
        command(**given)

    listed = [each for name in own for each in shared.get(name, {name: own[name]}).values()]
    listed.sort(key=lambda each: each.name in ("home", "store"))  # last in the help
    by_name = [each.replace(kind=each.KEYWORD_ONLY) for each in listed]
    run.__signature__ = inspect.Signature(by_name)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run
