"""The token and variables that point a client at the gateway."""

import difflib
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from sqlalchemy import Connection

from gateway.auth import agents, leases
from gateway.auth.grants import records
from gateway.auth.grants.terms import OperatorTerms
from gateway.cli.common import plain
from gateway.cli.in_force import variables_named
from gateway.cli.person import person
from gateway.cli.running import sync
from gateway.cli.variables import check_variables
from gateway.home import Home
from gateway.instances import Instance
from gateway.model.caller import Caller
from gateway.model.outcome import OperatorError
from gateway.net.ca import Authority
from gateway.net.dial import public_roots
from gateway.policy.policy import Policy
from gateway.store.database import Store, StoreUnavailable
from gateway.store.opening import open_store

_PROXY = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")
_CA = (
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "DENO_CERT",
    "HTTPLIB2_CA_CERTS",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
)


def check_agent(conn: Connection, policy: Policy, name: str) -> None:
    """A new name makes a new agent, but a slip of the hand must not escape an agent's rules."""
    declared = set(policy.settings.agents)
    if name in declared or name in agents.names(conn):
        return
    if policy.outdated and name != "default":
        raise OperatorError(
            f"The policy in force has no agent {name!r}, and the rejected files may hold its "
            "rules. Mend them first."
        )
    folded = {each.lower(): each for each in declared}
    if near := difflib.get_close_matches(name.lower(), folded, 1, 0.85):
        raise OperatorError(
            f"There is no agent {name!r}. Did you mean {folded[near[0]]!r}? "
            f"To make a new one, run `doorstep agents add {name}`."
        )
    agents.add(conn, name)
    print(f"doorstep: made the agent {name!r}, with no rules of its own.", file=sys.stderr)


@contextmanager
def leased_token(
    home: Home, store: str | None, policy: Policy, agent: str, label: str
) -> Iterator[agents.Minted]:
    """A token that ends with the block or with this process, however long that is paused."""
    check_variables(home, policy, agent)
    with closing(open_store(home, store)) as opened:
        with opened.transaction() as conn:
            check_agent(conn, policy, agent)
            minted = agents.mint(conn, agent, label, leases.SECONDS)
            lease = leases.take(home, minted.id)
        try:
            sync(home)
            yield minted
        finally:
            with lease, suppress(StoreUnavailable):  # then the gateway finds the lease free
                with opened.transaction() as conn:
                    agents.revoke(conn, minted.id, f"the end of `doorstep {label}`")
                leases.remove(home, minted.id)
            sync(home)


def task_token(
    home: Home, store: Store, policy: Policy, leased: agents.Minted, terms: OperatorTerms
) -> str:
    """The token of a grant that ends with `leased`, if not before."""
    from gateway.auth.grants.tokens import GrantKey

    key, limits = GrantKey(home), policy.settings.grants
    terms = terms.model_copy(update={"ttl": terms.ttl or limits.max_ttl})
    with store.transaction() as conn:
        parent = Caller(leased.agent, leased.id)
        grant = records.create(conn, parent, terms, limits, time.time(), person()).grants[-1]
    print(f"doorstep: running under the grant {grant.id}.", file=sys.stderr)
    return key.sign(grant)


def child_environment(
    home: Home, policy: Policy, agent: str, ours: dict[str, str], *, granted: bool
) -> dict[str, str]:
    """This process's environment with `ours` over it, and without what is the operator's."""
    from gateway.secrets import scrub_environment

    # Every DOORSTEP_ variable is the operator's: the store's password, the wallet's passphrase.
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("DOORSTEP_")}
    kept = scrub_environment(inherited, policy, home, agent)
    if policy.outdated:  # the rejected files may name more secrets
        unsure = variables_named(home)
        kept = {k: v for k, v in kept.items() if k not in unsure or v != inherited.get(k)}
    if granted:  # an agent's whole token would be a way round the grant
        kept = {name: value for name, value in kept.items() if not agents.TOKEN.search(value)}
    if withheld := sorted(inherited.keys() - kept.keys() - ours.keys()):
        names = plain(", ".join(withheld))
        print(f"doorstep: a secret is in {names}; the command does not get it.", file=sys.stderr)
    return kept | ours


def client_variables(
    home: Home, policy: Policy, url: str, instance: Instance | None, agent: str, token: str
) -> dict[str, str]:
    """`url` is the agents' port as the client reaches it."""
    roots = [public_roots(), *policy.settings.network.extra_ca]
    if instance and instance.tls_cert:
        roots.append(Path(instance.tls_cert))
    bundle = str(Authority(home).export(roots))
    proxy = url.replace("://", f"://{quote(agent)}:{token}@", 1)
    script = Path(__file__).with_name("node_proxy.cjs")
    preload = f"--require {json.dumps(str(script), ensure_ascii=False)}"
    node_options = os.environ.get("NODE_OPTIONS", "").replace(preload, "")
    return {
        **{spelling: proxy for name in _PROXY for spelling in (name, name.lower())},
        "NO_PROXY": "",
        "no_proxy": "",
        # npm prefers its own settings to the general variables.
        "npm_config_proxy": proxy,
        "npm_config_https_proxy": proxy,
        "npm_config_cafile": bundle,
        **dict.fromkeys(_CA, bundle),
        "NODE_USE_ENV_PROXY": "1",
        "NODE_OPTIONS": f"{node_options} {preload}".strip(),
        "DOORSTEP_URL": url,
        "DOORSTEP_TOKEN": token,
        "DOORSTEP_MCP_URL": f"{url}/mcp",
    }
