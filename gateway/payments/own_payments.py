"""Payments that an agent tries to make by itself."""

from gateway.model.call import Call, Door
from gateway.model.message import Headers
from gateway.model.outcome import Outcome, Refusal
from gateway.policy.schema.payments import Payments

_CREDENTIALS = frozenset({"payment-signature", "x-payment", "payment-authorization"})


def screen(call: Call, settings: Payments) -> tuple[Call, bool]:
    """The call without the agent's price headers, and whether it carries a payment that it may."""
    pays, prices = False, []
    for name, value in call.headers.items():
        name = name.lower().replace("_", "-")  # some servers read the two alike
        if name in _CREDENTIALS:
            pays = True
        elif name == "authorization":
            pays = pays or any(_is_payment(part) for part in value.split(","))
        elif name.startswith("crawler-") and name.endswith("-price"):
            prices.append(name)
    if prices:  # our signature would make them binding
        kept = (
            each for each in call.headers.items() if each[0].lower().replace("_", "-") not in prices
        )
        call = call.with_headers(Headers(kept))
        call.trace.note("dropped", "the agent's crawler price headers")
    if pays:
        if why := _forbidden(call, settings):
            detail = f"The request carries a payment from {call.caller.agent}'s own wallet"
            note = "Send the request without a payment of your own. The gateway handles the price."
            raise Refusal(Outcome.DENIED, "own_payment", f"{detail}, {why}.", note=note)
        call.trace.note("payment", "from the agent's own wallet")
    return call, pays


def pays_for_itself(call: Call, settings: Payments) -> bool:
    """Whether the agent needs the site's 402 as it is, to answer from its own wallet."""
    return call.door is Door.PROXY and not _forbidden(call, settings)


def _is_payment(credentials: str) -> bool:
    return credentials.lower().split(maxsplit=1)[:1] == ["payment"]


def _forbidden(call: Call, settings: Payments) -> str | None:
    if call.caller.agent not in settings.own_wallet:
        return "and payments.own_wallet does not name that agent"
    if call.target.scheme != "https":
        return "which must not travel over plain HTTP"
    if any(grant.budget for grant in call.caller.grants):
        return "which its grant's budget could not limit"
    return None
