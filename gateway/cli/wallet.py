"""`doorstep wallet`: the key that signs payments."""

import asyncio
import secrets
import sys
from typing import Annotated, Any

import typer

from gateway.cli.commands import Commands
from gateway.cli.common import JsonOption, flag, print_json
from gateway.cli.in_force import policy_in_force
from gateway.home import Home
from gateway.model.networks import BY_NAME
from gateway.model.outcome import OperatorError
from gateway.payments import wallet as wallets
from gateway.payments.wallet import PASSPHRASE, Wallet, WalletKey
from gateway.policy.schema import Settings

app = Commands(help="The wallet that pays in USDC.", no_args_is_help=True)
EncryptOption = Annotated[
    bool, flag("--encrypt", f"Ask for a passphrase. Implied when {PASSPHRASE} is set.")
]


@app.command()
def new(home: Home, encrypt: EncryptOption = False) -> None:
    """Make a wallet. An existing one is never overwritten."""
    wallet = Wallet(home)
    wallet.check_absent()
    passphrase = wallets.configured_passphrase() or (_ask(twice=True) if encrypt else None)
    _create(wallet, WalletKey.of(secrets.token_bytes(32)), passphrase)


@app.command("import")
def import_key(
    home: Home,
    file: Annotated[
        str,
        typer.Argument(help="A file with a hexadecimal key or a keystore; else standard input."),
    ] = "-",
    encrypt: EncryptOption = False,
) -> None:
    """Use a key that you already have. A keystore stays encrypted under its passphrase."""
    wallet = Wallet(home)
    wallet.check_absent()
    data, passphrase = _read(file), wallets.configured_passphrase()
    if not passphrase and wallets.is_keystore(data):
        passphrase = _ask(twice=False)
    key = wallets.read_key(data, passphrase)
    _create(wallet, key, passphrase or (_ask(twice=True) if encrypt else None))


@app.command()
def show(home: Home, as_json: JsonOption = False) -> None:
    """Show the address, and the balance on each network that has an RPC address."""
    wallet, settings = Wallet(home), policy_in_force(home).settings
    address, encrypted = wallet.describe()
    names = dict.fromkeys(settings.payments.x402.networks)
    networks = [_network(settings, name, address) for name in names]
    if as_json:
        shown = {"address": address, "encrypted": encrypted, "file": str(wallet.path)}
        print_json({**shown, "networks": networks})
        return
    print(f"Address  {address}")
    print(f"File     {wallet.path} ({'encrypted' if encrypted else 'not encrypted'})")
    print(f"Budget   {settings.payments.budget or 'none; nothing is paid without payments.budget'}")
    for each in networks:
        print(f"Network  {each['network']}: {each['balance'] or each['why_no_balance']}")
    if not networks:
        print("Network  none; name one in payments.x402.networks")


def _network(settings: Settings, name: str, address: str) -> dict[str, Any]:
    from gateway.payments import chain

    async def balance() -> str:
        async with chain.connect(settings, name) as node:
            return str(await node.balance(address))

    known = {"network": name, "usdc": BY_NAME[name].usdc, "balance": None}
    if name not in settings.payments.rpc:
        return {**known, "why_no_balance": f"Set payments.rpc.{name} to see the balance."}
    try:
        return {**known, "balance": asyncio.run(balance())}
    except OperatorError as error:
        return {**known, "why_no_balance": str(error)}


def _read(file: str) -> bytes:
    if file == "-" and sys.stdin.isatty():
        return str(typer.prompt("Private key", hide_input=True, err=True)).encode()
    try:
        with open(sys.stdin.fileno() if file == "-" else file, "rb", closefd=file != "-") as source:
            return source.read(wallets.MAX_FILE)
    except OSError as error:  # the name is left out, since it may be a key given by mistake
        raise OperatorError(
            f"Cannot read that file: {error.strerror}. Give the key in a file or on standard "
            "input, never as an argument, which other users and your shell's history can see."
        ) from None


def _ask(*, twice: bool) -> str:
    if not sys.stdin.isatty():
        raise OperatorError(f"There is no terminal to ask for a passphrase on. Set {PASSPHRASE}.")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=twice, err=True))


def _create(wallet: Wallet, key: WalletKey, passphrase: str | None) -> None:
    wallet.create(key, passphrase)
    print(f"Address  {key.address}")
    print(f"The key is in {wallet.path}. Back it up, and send it only what it may spend.")
    if passphrase:
        print(f"It is encrypted: start the gateway with {PASSPHRASE} or {PASSPHRASE}_FILE set.")
