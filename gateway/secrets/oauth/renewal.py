"""Renewing one client's tokens, under the lock that replicas share.

A server that rotates refresh tokens voids the old one as it answers, so whoever asks must live
to save the answer. That is why a refresh runs in a process of its own, which outlives a gateway
that is killed meanwhile.
"""

import pickle
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field

from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.policy.schema import Settings
from gateway.policy.schema.limits import Limits
from gateway.policy.schema.network import Network
from gateway.policy.schema.secrets import OAuth
from gateway.secrets.oauth.tokens import TokenFile, Tokens, turn

# RFC 6749 §5.2, OpenID Connect's codes, and those of GitHub and Slack.
_SIGN_IN_AGAIN = {
    *("invalid_grant", "interaction_required", "login_required", "consent_required"),
    *("bad_refresh_token", "invalid_refresh_token", "token_revoked"),
}


@dataclass(frozen=True)
class Renewal:
    """All that one renewal of a token needs."""

    home: Home
    oauth: OAuth
    secret: str | None = field(repr=False)
    network: Network
    limits: Limits
    spent: Tokens  # what the caller found wanting

    def run(self) -> Tokens | str:
        """The tokens now on file, or what went wrong."""
        try:
            with turn(self.home, self.oauth.name, self.oauth.timeout + 5):
                return self._renew(TokenFile(self.home, self.oauth))
        except OperatorError as fault:
            return str(fault)
        except OSError as error:
            return f"The tokens cannot be saved in the gateway's home: {error.strerror}."

    def _renew(self, file: TokenFile) -> Tokens:
        from gateway.secrets.oauth.client import OAuthClient
        from gateway.secrets.oauth.transport import ServerFault

        tokens = file.load()
        if tokens != self.spent and tokens.valid(time.time()):
            return tokens  # another replica was first
        settings = Settings.model_construct(network=self.network, limits=self.limits)
        client = OAuthClient(self.oauth, self.secret, settings)
        if self.oauth.grant == "client_credentials":
            tokens = client.own_token()
        elif not tokens.refresh:
            return tokens
        else:
            file.save(tokens)  # a full disk must show before the refresh token is spent
            try:
                tokens = client.refreshed(tokens.refresh)
            except ServerFault as fault:
                if fault.code not in _SIGN_IN_AGAIN:
                    raise
                tokens = Tokens(ended=f"the authorization server ended it ({fault.code})")
        file.save(tokens)
        return tokens


def main() -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # the timeouts end it soon enough
    result = pickle.dumps(pickle.load(sys.stdin.buffer).run())
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), "wb", closefd=False) as parent:
        parent.write(result)


if __name__ == "__main__":
    main()
