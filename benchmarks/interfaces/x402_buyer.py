"""The official x402 client, in its own environment. It buys each address on standard input."""

import sys

from eth_account import Account
from x402 import x402ClientSync
from x402.http.clients.requests import x402_requests
from x402.mechanisms.evm import EthAccountSigner
from x402.mechanisms.evm.exact.register import register_exact_evm_client

client = x402ClientSync()
register_exact_evm_client(client, EthAccountSigner(Account.create()))
with x402_requests(client) as session:
    session.trust_env, session.verify = False, sys.argv[1]
    for url in sys.stdin:
        print(session.get(url.strip(), timeout=60).text, flush=True)
