"""MPP, the `Payment` authentication scheme, and its EVM charge by EIP-3009."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from gateway.model.message import Headers
from gateway.payments.model import Offer, Rail
from gateway.payments.rails import wire

# A challenge may name the header for its credential. Any other would let a site write our request.
HEADERS = ("authorization", "payment-authorization")
_REQUIRED = ("id", "realm", "method", "intent", "request")
_ECHOED = (*_REQUIRED, "description", "opaque", "digest", "expires", "header")


def offer(challenge: Mapping[str, str]) -> Offer | None:
    request = wire.decode(challenge.get("request", ""))
    if not request or not all(challenge.get(name) for name in _REQUIRED):
        return None
    details = wire.mapping(request.get("methodDetails"))
    kinds, chain_id = details.get("credentialTypes"), wire.positive(details.get("chainId"))
    expires_at = _time(challenge["expires"]) if "expires" in challenge else None
    is_charge = (challenge["method"], challenge["intent"]) == ("evm", "charge")
    obstacle = None
    if not is_charge:
        obstacle = "Doorstep pays only MPP's `evm` method with the `charge` intent."
    elif not isinstance(kinds, list) or "authorization" not in kinds or details.get("splits"):
        obstacle = "It does not take a single EIP-3009 authorization."
    elif header(challenge) not in HEADERS or not all(challenge[n].isascii() for n in _REQUIRED):
        obstacle = "Its challenge is malformed."
    return wire.priced(
        Offer(
            Rail.MPP,
            scheme=f"{wire.word(challenge['method'])}/{wire.word(challenge['intent'])}",
            network=f"eip155:{chain_id}" if chain_id else "",
            asset=wire.word(request.get("currency")),
            payee=wire.word(request.get("recipient")),
            amount=wire.positive(request.get("amount")),
            expires_at=expires_at,
            obstacle=obstacle,
            echo={name: challenge[name] for name in _ECHOED if name in challenge},
        )
    )


def _time(text: str) -> float:
    """RFC 3339. A time that cannot be read has passed."""
    try:
        moment = datetime.fromisoformat(text.upper())
        return moment.timestamp() if moment.tzinfo else 0
    except ValueError:
        return 0


def header(challenge: Mapping[str, str]) -> str:
    return challenge.get("header", HEADERS[0]).lower()


def nonce(challenge: Mapping[str, str]) -> str:
    """The hash that ties an authorization to its challenge.

    The specification joins id and realm; the official SDK, which marks its challenges, frames
    them as JSON. Trying one after the other would hand over two authorizations.
    """
    from eth_hash.auto import keccak

    parts = [challenge["id"], challenge["realm"]]
    framed = "_mppx_nonce" in wire.decode(challenge.get("opaque", ""))
    text = json.dumps(parts, separators=(",", ":")) if framed else "".join(parts)
    return "0x" + keccak(text.encode()).hex()


def credential(
    echo: Mapping[str, Any], authorization: Mapping[str, str], signature: str, chain_id: int
) -> tuple[str, str]:
    proof = {
        "challenge": echo,
        "payload": {"type": "authorization", **authorization, "signature": signature},
        "source": f"did:pkh:eip155:{chain_id}:{authorization['from']}",
    }
    return header(echo).title(), f"Payment {wire.encode(proof, url=True)}"


def receipt(headers: Headers) -> str | None:
    result = wire.decode(headers.get("Payment-Receipt", ""))
    return wire.word(result.get("reference")) if result.get("status") == "success" else None
