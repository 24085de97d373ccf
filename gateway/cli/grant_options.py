"""The options that describe a grant, for `grants create` and `run`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from gateway.model.outcome import OperatorError

if TYPE_CHECKING:
    from gateway.auth.grants.terms import OperatorTerms

_OPTIONS = {"hosts": "allow", "methods": "method", "sessions": "session"}


def _option(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Allow = Annotated[
    list[str] | None, _option("--allow", "HOST", "Only this host and its subdomains. Repeatable.")
]
Method = Annotated[list[str] | None, _option("--method", "METHOD", "Only this one. Repeatable.")]
Budget = Annotated[
    str | None, _option("--budget", "AMOUNT", "The most it may pay, such as 'USD 1'. Else nothing.")
]
Requests = Annotated[int | None, _option("--requests", "N", "The most requests it may make.")]
Ttl = Annotated[str | None, _option("--ttl", "TIME", "How long it lasts, such as 10m.")]
Intent = Annotated[str | None, _option("--intent", "TEXT", "The task in words.")]
Person = Annotated[str | None, _option("--person", "NAME", "Whom it acts for. By default, you.")]
Session = Annotated[
    list[str] | None, _option("--session", "ID|NAME", "A browser session it may open. Repeatable.")
]


def terms_from(
    allow: Allow,
    method: Method,
    budget: Budget,
    requests: Requests,
    ttl: Ttl,
    intent: Intent,
    person: Person,
    session: Session,
) -> "OperatorTerms":
    """`model_fields_set` of the result says which were given."""
    from pydantic import ValidationError

    from gateway.auth.grants.terms import OperatorTerms

    lists = {"hosts": _split(allow), "methods": _split(method), "sessions": session or None}
    rest = {"budget": budget, "requests": requests, "ttl": ttl, "intent": intent, "person": person}
    given = {name: value for name, value in {**lists, **rest}.items() if value is not None}
    try:
        return OperatorTerms.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        option = _OPTIONS.get(name := str(fault["loc"][0]), name)
        raise OperatorError(f"--{option}: {fault['msg'].removeprefix('Value error, ')}.") from None


def _split(values: list[str] | None) -> list[str] | None:
    # An empty value stays, and is refused: an unset shell variable must not lift the limit.
    return [part for value in values for part in value.split(",")] if values else None
