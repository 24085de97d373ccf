"""Local chains, one with a token at USDC's address, and the official sellers, on loopback."""

import json
import re
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import httpx
from eth_account import Account
from eth_utils import function_signature_to_4byte_selector

from tests.harness import ROOT, wait_for
from tests.harness.gateway import clean_environment
from tests.payments.market.tempo import Tempo
from tests.payments.shop import USDC

HERE = Path(__file__).parent
TOOLS = ROOT / ".tools"
# The tools are installed without bytecode, and compiling them takes most of their start.
ENVIRONMENT = clean_environment(PYTHONDONTWRITEBYTECODE="")


class Market:
    def __init__(self, folder, site_ca):
        self._folder, self._stack = folder, ExitStack()
        self._site_ca = site_ca
        self.payee = Account.create().address
        self._ports, self._starting = {}, threading.Lock()

    def open(self):
        self.http = self._stack.enter_context(httpx.Client(trust_env=False, timeout=90))
        self.rpc_url, _ = self._start_chain("anvil", "--chain-id 84532")
        url, key = self._start_chain("tempo", "--chain-id 42431 --network tempo --hardfork T3")
        self.tempo = Tempo(url, partial(self.rpc, url=url), key)
        gas = Account.create()
        self.rpc("anvil_setBalance", gas.address, hex(10**20))
        self._prepare_sellers(gas.key.to_0x_hex())
        self._start_seller("x402-v2")  # the facilitator too
        compiler = [TOOLS / "x402/bin/vyper", "-f", "bytecode_runtime", HERE / "token.vy"]
        self.rpc(
            "anvil_setCode",
            USDC,
            subprocess.check_output(compiler, text=True, env=ENVIRONMENT).strip(),
        )
        self.http.get(f"{self.facilitator}/supported").raise_for_status()
        return self

    def _start_chain(self, name, options):
        """Gives the node's address, and the key of its rich account."""
        anvil = next((TOOLS / "chain/node_modules/@foundry-rs").glob("anvil-*/bin/anvil"))
        options += " --host 127.0.0.1 --port 0 --slots-in-an-epoch 1 --accounts 1"
        log = self._start(name, [anvil, *options.split()])
        said = re.compile(r"\(0\) (0x\w{64}).*Listening on (\S+)\n", re.S)
        found = wait_for(lambda: said.search(log.read_text()), name, 90)
        return f"http://{found[2]}", found[1]

    def _prepare_sellers(self, gas_key):
        pem = self._folder / "seller.pem"
        self._site_ca.ca.issue_cert("*.market.test").private_key_and_cert_chain_pem.write_to_path(
            pem
        )
        desk = self._stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.facilitator = f"http://127.0.0.1:{desk.getsockname()[1]}"
        script = (HERE / "seller_mpp.mjs").read_text()
        self._commands = {
            "x402-v2": [TOOLS / "x402/bin/python", HERE / "seller_v2.py"],
            "x402-v1": [TOOLS / "x402v1/bin/python", HERE / "seller_v1.py"],
            "mpp": ["node", "--input-type=module", "--eval", script],
            "mcp": [TOOLS / "x402mcp/bin/python", HERE / "seller_mcp.py"],
        }
        common = {"payee": self.payee, "usdc": USDC, "rpc": self.rpc_url, "gas_key": gas_key}
        self._common = common | {
            "pem": str(pem),
            "tempo": self.tempo.url,
            "sponsor_key": self.tempo.rich_key,
            "facilitator": self.facilitator,
            "facilitator_fd": desk.fileno(),
        }

    def _start_seller(self, rail):
        # Bound here, so that a connection simply waits until its seller has started.
        with socket.create_server(("127.0.0.1", 0), backlog=512) as listener:
            self._ports[rail] = listener.getsockname()[1]
            given = json.dumps({**self._common, "fd": listener.fileno()})
            files = [listener.fileno(), self._common["facilitator_fd"]]
            self._start(rail, [*self._commands[rail], given], pass_fds=files)

    def port(self, rail):
        """A seller takes seconds to start, so it does when it is first wanted."""
        with self._starting:
            if rail not in self._ports:
                self._start_seller(rail)
                tls = ssl.create_default_context(cafile=self._site_ca.path)
                with socket.create_connection(("127.0.0.1", self._ports[rail]), 90) as sock:
                    tls.wrap_socket(sock, server_hostname=f"{rail}.market.test").close()
            return self._ports[rail]

    def _start(self, name, command, **options):
        log = self._folder / f"{name}.log"
        with log.open("wb") as out:
            process = subprocess.Popen(
                command,
                stdout=out,
                stderr=out,
                cwd=TOOLS / "chain",
                env=ENVIRONMENT,
                **options,
            )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return log

    def close(self):
        self._stack.close()

    def url(self, rail, item):
        return f"https://{rail}.market.test:{self.port(rail)}/paid/{item}"

    def rpc(self, method, *params, url=None):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        answer = self.http.post(url or self.rpc_url, json=request).json()
        assert "result" in answer, answer
        return answer["result"]

    def _call(self, signature, *numbers):
        selector = function_signature_to_4byte_selector(signature).hex()
        return {"to": USDC, "data": "0x" + selector + "".join(f"{n:064x}" for n in numbers)}

    def mint(self, address, micros):
        self._transact(self._call("mint(address,uint256)", int(address, 16), micros))

    def empty(self, address):
        self._transact(self._call("burn(address)", int(address, 16)))

    def _transact(self, call):
        sent = self.rpc("eth_sendTransaction", {**call, "from": self.rpc("eth_accounts")[0]})
        wait_for(lambda: self.rpc("eth_getTransactionReceipt", sent), "the transaction")

    def balance(self, address):
        call = self._call("balanceOf(address)", int(address, 16))
        return int(self.rpc("eth_call", call, "latest"), 16)

    def settle(self, credential):
        """Cash an x402 v2 credential as a seller would. Gives the facilitator's answer."""
        body = {"paymentPayload": credential, "paymentRequirements": credential["accepted"]}
        return self.http.post(f"{self.facilitator}/settle", json=body).json()
