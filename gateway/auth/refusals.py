"""Why a token is not accepted."""

from gateway.model.caller import Caller
from gateway.model.outcome import Outcome, Refusal


class Unauthenticated(Refusal):
    """A refusal with status 401."""

    caller: Caller | None = None  # for the log, where the token is genuine but has ended


def unauthenticated(
    reason: str,
    detail: str,
    mend: str = "Get a token with `doorstep env`, or start the agent with `doorstep run`.",
) -> Unauthenticated:
    note = "The gateway did not accept your token. Do not retry; tell your user."
    return Unauthenticated(Outcome.DENIED, reason, detail, mend, status=401, note=note)


def unknown_token() -> Unauthenticated:
    return unauthenticated("bad_token", "The token is not known to this gateway.")
