"""Telling a site who is calling: our name in User-Agent, and a Web Bot Auth signature."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from prometheus_client import Counter

from gateway.model.exchange import Exchange, Headers
from gateway.model.outcome import OperatorError, Outcome, Refusal, bad_request
from gateway.model.target import split_authority
from gateway.policy.schema.identity import Identity
from gateway.runtime import Runtime
from gateway.signing.keyfiles import KeyFile
from gateway.signing.keys import Keys
from gateway.signing.signatures import BACKDATE, Unsignable, new_nonce, sign_request

log = logging.getLogger(__name__)
_MAX_AGENTS = 4096


@dataclass(frozen=True, slots=True)
class _SigningProfile:
    """What one agent's requests need, worked out once for each policy."""

    identity: Identity
    product: str
    file: KeyFile
    signed: Counter | None


class SigningStage:
    def __init__(self, rt: Runtime) -> None:
        self._rt = rt
        self.keys = Keys(rt)
        self._policy = rt.policy.current
        self._profiles: dict[str, _SigningProfile] = {}
        self._signed = rt.metrics.counter("signatures", "Requests signed.", "identity")
        rt.on_start.append(self._announce)

    async def _announce(self) -> None:
        if not self._rt.settings.identity.url:
            own = any(file.agent for file in self.keys.files)
            log.warning(
                "Requests are unsigned%s: to sign them, set identity.url in a policy file in %s, "
                "then run `doorstep doctor`.",
                ", but for agents with their own identity" if own else "",
                self._rt.home.policies,
            )

    def sign(self, ex: Exchange, headers: Headers, cover: Sequence[str]) -> None:
        """Add our name to User-Agent and a fresh signature to one attempt's `headers`.

        The signature covers every header named in `cover`, or the attempt is refused.
        """
        profile = self._profile(ex.caller.agent)
        agent = " ".join(headers.getall("User-Agent", ()))
        if not f" {agent}".endswith(f" {profile.product}"):
            agent = f"{agent} {profile.product}".lstrip()
        headers["User-Agent"] = agent

        url, signed = profile.identity.url, profile.signed
        if not url or not signed:
            return _unsigned(cover, "the gateway has no identity", "Set identity.url.")
        if ex.target.scheme != "https":
            return _unsigned(cover, "it is plain HTTP", "Use the https:// address.")
        if "Signature" in headers and _has_signature(headers):
            ex.notes["signed"] = "by the agent"
            return _unsigned(cover, "it has the agent's own signature", "Send it without one.")
        if cover:
            cover = [name.lower() for name in cover]
            if absent := [name for name in cover if name[0] != "@" and name not in headers]:
                return _unsigned(absent, "it has no such header", None)
        _check_host(ex, headers["Host"])

        now = self._rt.clock.now()
        try:
            key = self.keys.ring(profile.file).active(now)
            sign_request(
                ex.method,
                ex.target.raw,
                headers,
                key=key,
                url=url,
                form=ex.rules.signature,
                cover=(*ex.rules.cover, *cover),
                created=int(now) - BACKDATE,
                expires=int(now + profile.identity.signature_lifetime),
                nonce=new_nonce(),
            )
        except Unsignable as error:
            detail = f"The signature must cover {error}, whose value is not ASCII text."
            raise bad_request("cannot_sign", detail) from None
        except OperatorError:
            detail, mend = "The signing key cannot be read.", "Run `doorstep doctor`."
            raise Refusal(Outcome.ERROR, "no_signing_key", detail, mend, status=503) from None
        ex.notes["signed"] = key.id
        signed.inc()
        return None

    def _profile(self, agent: str) -> _SigningProfile:
        policy = self._rt.policy.current
        if policy is not self._policy or len(self._profiles) > _MAX_AGENTS:
            self._policy, self._profiles = policy, {}
        if (profile := self._profiles.get(agent)) is None:
            identity, file = policy.identity(agent), KeyFile.of(self._rt.home, policy, agent)
            product = identity.name + (f" (+{identity.contact})" if identity.contact else "")
            signed = self._signed.labels(file.authority) if identity.url else None
            profile = self._profiles[agent] = _SigningProfile(identity, product, file, signed)
        return profile


def _has_signature(headers: Headers) -> bool:
    """Whether it is a whole one: RFC 9421's pair, or the one header of its forerunner."""
    value = headers["Signature"]
    return bool(value and headers.get("Signature-Input")) or 'keyId="' in value


def _check_host(ex: Exchange, host: str) -> None:
    """A signature for one host that is sent to another would let that one pose as us."""
    if host != ex.target.authority and split_authority(host, 443)[0] != ex.target.host:
        raise bad_request("host_mismatch", "Host names another site than the request is for.", 421)


def _unsigned(cover: Sequence[str], why: str, mend: str | None) -> None:
    if cover:
        detail = f"The request was not sent: a signature must cover {', '.join(cover)}, but {why}."
        raise Refusal(Outcome.DENIED, "cannot_sign", detail, mend)
