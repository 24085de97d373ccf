"""Reading a request into its model, and saying what is wrong with one that does not fit."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from gateway.model.outcome import bad_request
from gateway.model.shape import Described

M = TypeVar("M", bound=BaseModel)


class Strict(Described):
    """A model that refuses a field that it does not have."""

    model_config = ConfigDict(extra="forbid")


def faults(error: ValidationError, *, quote: bool = True) -> str:
    """The first few faults on one line. A field's name is the sender's, so it is escaped."""
    told = []
    for fault in error.errors()[:5]:
        name = ascii(".".join(map(str, fault["loc"]))[:80] or "request")
        told.append(f"{name if quote else name[1:-1]}: {fault['msg']}")
    return "; ".join(told)


def parse(model: type[M], given: bytes | Mapping[str, Any], *, quote: bool = True) -> M:
    """A request from JSON or from named values, or a Refusal that names its faults."""
    try:
        if isinstance(given, bytes):
            return model.model_validate_json(given)
        return model.model_validate(dict(given))
    except ValidationError as error:
        detail = f"{faults(error, quote=quote)}. The fields are {', '.join(model.model_fields)}."
        raise bad_request("bad_request", detail) from None
