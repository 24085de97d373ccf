"""The wallet and the ledger, from the terminal."""

import csv
import io
import json
import subprocess
import sys

import pytest
from aiohttp import web
from eth_account import Account

from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.payments.wallet import PASSPHRASE, Wallet, read_key
from tests.harness.gateway import clean_environment
from tests.payments import conftest as fixtures
from tests.payments.shop import books, policy, reason, states

KEY = "4c" * 32
ADDRESS = Account.from_key(KEY).address
_payer, payer, shop = fixtures._payer, fixtures.payer, fixtures.shop


def test_a_key_is_never_printed_or_overwritten(make_gateway):
    gateway = make_gateway(start=False)
    path = gateway.home.keys / "wallet.json"
    runs = [gateway.cli("wallet", "new")]
    stored = path.read_bytes()
    runs += [gateway.cli("wallet", how, check=False, input=KEY) for how in ("new", "import")]
    runs += [gateway.cli("wallet", "show")]
    assert [run.returncode != 0 for run in runs] == [False, True, True, False]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (stored, 0o600)
    secret = json.loads(stored)["private_key"]
    assert Account.from_key(secret).address in runs[-1].stdout
    assert not any(secret in run.stdout + run.stderr for run in runs)


def test_an_imported_key_is_encrypted_and_pays_once_it_can_be_opened(make_gateway, shop, tmp_path):
    phrase = tmp_path / "phrase"
    phrase.write_text("wrong\n")
    gateway = make_gateway(policy(), env={f"{PASSPHRASE}_FILE": str(phrase)})
    assert reason(gateway.client().get(shop.url())) == "no_wallet"
    mistake = gateway.cli("wallet", "import", KEY, check=False)
    assert mistake.returncode and KEY not in mistake.stdout + mistake.stderr
    env = {PASSPHRASE: "süß horse", f"{PASSPHRASE}_FILE": ""}
    assert ADDRESS in gateway.cli("wallet", "import", input=f"0x{KEY}\n", env=env).stdout
    stored = Wallet(gateway.home).path.read_text()
    assert KEY not in stored and json.loads(stored)["version"] == 3
    assert Wallet(gateway.home).describe() == (ADDRESS, True)
    assert "passphrase is wrong" in gateway.client().get(shop.url()).json()["mend"]
    phrase.write_text("süß horse\r\n")
    assert gateway.client().get(shop.url()).text == "The goods"
    assert shop.authorizations[0]["from"] == ADDRESS and KEY not in gateway.output


@pytest.mark.parametrize("text", [KEY, f"\ufeff0x{KEY.upper()}\r\n", f' "0x{KEY}" '])
def test_a_key_is_read_as_people_save_it(text):
    assert read_key(text.encode(), None).address == ADDRESS


@pytest.mark.parametrize("text", ["", KEY[:-1], "0" * 64, "f" * 64, '{"crypto": {}}', "a b c"])
def test_a_bad_key_is_refused_without_being_repeated(text):
    with pytest.raises(OperatorError) as raised:
        read_key(text.encode(), "phrase")
    assert not text or text not in str(raised.value)


def test_opening_a_key_leaves_the_recursion_limit_alone():
    script = (
        "import sys; before = sys.getrecursionlimit(); "
        "from gateway.payments.wallet import WalletKey; "
        "WalletKey.of(bytes([1] * 32)); print(sys.getrecursionlimit() - before)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script], env=clean_environment()) == b"0\n"
    )


def test_the_first_wallet_format_still_opens(tmp_path):
    wallet = Wallet(Home(tmp_path).prepare())
    wallet.path.write_text(json.dumps({"format": "doorstep-wallet-1", "private_key": KEY}))
    assert wallet.describe() == (ADDRESS, False)


def test_listing_exporting_and_settling_by_word(payer, shop):
    payer.client().get(shop.url("/good"))
    shop.serve = lambda _: web.Response(status=503)
    payer.client().get(shop.url("/bad"))
    good, bad = books(payer)
    exported = csv.DictReader(io.StringIO(payer.cli("payments", "list", "--csv").stdout))
    assert [(row["id"], row["state"]) for row in exported] == [
        (bad.id, "unknown"),
        (good.id, "paid"),
    ]
    listed = json.loads(payer.cli("payments", "list", "--state", "unknown", "--json").stdout)
    assert [row["id"] for row in listed] == [bad.id]
    payer.cli("payments", "reconcile", bad.id, "--paid", "--note", "On the statement")
    assert states(payer) == [("paid", True), ("paid", False)]


def test_a_node_on_another_chain_settles_nothing(payer, shop):
    shop.origin.page("/v2/apikey", '{"result": "0x1"}', type="application/json")
    payer.write_policy(policy(rpc={"base-sepolia": shop.url("/v2/apikey", "127.0.0.1")}))
    shop.serve = lambda _: web.Response(status=503)
    payer.client().get(shop.url())
    done = payer.cli("payments", "reconcile", check=False)
    assert done.returncode and "serves chain 1, not 84532" in done.stderr
    assert "apikey" not in done.stdout + done.stderr and states(payer) == [("unknown", False)]
