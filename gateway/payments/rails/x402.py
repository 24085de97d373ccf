"""x402 versions 1 and 2, the `exact` scheme by EIP-3009."""

from collections.abc import Iterator, Mapping
from typing import Any

from gateway.model.message import Headers
from gateway.model.networks import BY_NAME, USDC_VERSION
from gateway.payments.model import Offer, Rail
from gateway.payments.rails import wire


def offers(asked: Mapping[str, Any]) -> Iterator[Offer]:
    """The offers of a `PaymentRequired` document."""
    version, accepts = wire.positive(asked.get("x402Version")), asked.get("accepts")
    if version not in (1, 2) or not isinstance(accepts, list):
        return
    # Sellers that moved from one version to the other often keep the old name for the amount.
    own, other = ("maxAmountRequired", "amount")[:: 1 if version == 1 else -1]
    for terms in filter(None, map(wire.mapping, accepts)):
        obstacle = None
        if terms.get("scheme") != "exact":
            obstacle = "Doorstep pays only x402's `exact` scheme."
        elif wire.mapping(terms.get("extra")).get("assetTransferMethod", "eip3009") != "eip3009":
            obstacle = "It needs a transfer method other than EIP-3009."
        elif _names_another_domain(terms):
            obstacle = "It asks for a signature for a contract other than USDC's own."
        if version == 1:
            echo = {"x402Version": 1, "scheme": "exact", "network": terms.get("network")}
        else:
            repeated = {name: asked[name] for name in ("resource", "extensions") if asked.get(name)}
            echo = {"x402Version": 2, "accepted": terms, **repeated}
        yield wire.priced(
            Offer(
                Rail.X402_V1 if version == 1 else Rail.X402_V2,
                scheme=wire.word(terms.get("scheme")),
                network=wire.word(terms.get("network")),
                asset=wire.word(terms.get("asset")),
                payee=wire.word(terms.get("payTo")),
                amount=wire.positive(terms.get(own, terms.get(other))),
                timeout=wire.positive(terms.get("maxTimeoutSeconds")),
                obstacle=obstacle,
                echo=echo,
            )
        )


def _names_another_domain(terms: Mapping[str, Any]) -> bool:
    """We sign only USDC's EIP-712 domain. A seller that checks another refuses, yet can cash it."""
    if not (chain := BY_NAME.get(wire.word(terms.get("network")))):
        return False
    stated = wire.mapping(terms.get("extra"))
    domain = {"name": chain.usdc_name, "version": USDC_VERSION, "chainId": chain.id, "salt": None}
    contract = str(stated.get("verifyingContract") or chain.usdc)
    return contract.lower() != chain.usdc.lower() or any(
        stated.get(key) is not None and str(stated[key]) != str(ours)
        for key, ours in domain.items()
    )


def credential(
    echo: Mapping[str, Any], authorization: Mapping[str, str], signature: str
) -> tuple[str, str]:
    name = "X-PAYMENT" if echo["x402Version"] == 1 else "PAYMENT-SIGNATURE"
    payload = {"signature": signature, "authorization": authorization}
    return name, wire.encode({**echo, "payload": payload})


def _settlement(headers: Headers) -> dict[str, Any]:
    return wire.decode(headers.get("PAYMENT-RESPONSE") or headers.get("X-PAYMENT-RESPONSE", ""))


def receipt(headers: Headers) -> str | None:
    result = _settlement(headers)
    return wire.word(result.get("transaction")) if result.get("success") is True else None


def error(headers: Headers) -> str:
    asked = wire.decode(headers.get("PAYMENT-REQUIRED", ""))
    return wire.word(_settlement(headers).get("errorReason") or asked.get("error"))
