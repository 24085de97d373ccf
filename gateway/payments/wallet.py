"""The key that signs payments: `keys/wallet.json`, written once and never shown.

Encrypted, the file is a standard version 3 keystore, which other wallets open too.
"""

import importlib
import json
import os
import re
import sys
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.home import Home, write_private
from gateway.model.networks import BY_NAME, USDC_VERSION
from gateway.model.outcome import OperatorError
from gateway.payments.model import Payment
from gateway.payments.rails import wire

PASSPHRASE = "DOORSTEP_WALLET_PASSPHRASE"
MAX_FILE = 64 * 1024
_PLAIN = "doorstep-wallet-1"
_HEX_KEY = re.compile(r"(?:0[xX])?([0-9a-fA-F]{64})")
_CURVE_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
_BACKDATE = 600  # seconds, since a chain's clock lags
_TRANSFER = {
    "from": "address",
    "to": "address",
    "value": "uint256",
    "validAfter": "uint256",
    "validBefore": "uint256",
    "nonce": "bytes32",
}

# eth-account loads py_ecc, which lifts the recursion limit so far that deeply nested JSON would
# crash the process. That step is light, so it is taken and undone here, before any request.
_recursion_limit = sys.getrecursionlimit()
with suppress(ModuleNotFoundError):
    importlib.import_module("py_ecc")
sys.setrecursionlimit(_recursion_limit)


@dataclass(frozen=True)
class WalletKey:
    """The wallet's private key, which signs transfers of USDC."""

    address: str
    secret: bytes = field(repr=False)

    @classmethod
    def of(cls, secret: bytes) -> "WalletKey":
        from eth_account import Account

        if not 0 < int.from_bytes(secret) < _CURVE_ORDER:
            raise OperatorError("That number is not a valid secp256k1 private key.")
        return cls(Account.from_key(secret).address, secret)

    def authorize(self, payment: Payment) -> tuple[dict[str, str], str]:
        """The EIP-3009 authorization for a ledger row, and its signature.

        Signing is deterministic (RFC 6979), so a row always gives the same one and none is stored.
        """
        from eth_account import Account
        from eth_utils.address import to_checksum_address

        chain = BY_NAME[payment.network]
        message = {
            "from": self.address,
            "to": to_checksum_address(payment.payee),
            "value": payment.amount.micros,
            "validAfter": int(payment.created_at) - _BACKDATE,
            "validBefore": payment.valid_before,
            "nonce": payment.nonce,
        }
        domain = {
            "name": chain.usdc_name,
            "version": USDC_VERSION,
            "chainId": chain.id,
            "verifyingContract": chain.usdc,
        }
        members = [{"name": name, "type": kind} for name, kind in _TRANSFER.items()]
        types = {"TransferWithAuthorization": members}
        signed = Account.sign_typed_data(self.secret, domain, types, message)
        return {name: str(value) for name, value in message.items()}, signed.signature.to_0x_hex()


def configured_passphrase() -> str | None:
    if name := os.environ.get(f"{PASSPHRASE}_FILE"):
        try:
            return Path(name).read_text("utf-8-sig").rstrip("\r\n") or None
        except (OSError, UnicodeError):
            raise OperatorError(f"The file that {PASSPHRASE}_FILE names cannot be read.") from None
    return os.environ.get(PASSPHRASE) or None


def is_keystore(data: bytes) -> bool:
    return any(name.lower() == "crypto" for name in wire.document(data))


def read_key(data: bytes, passphrase: str | None) -> WalletKey:
    """A key from hexadecimal text, a keystore or a wallet file. Errors repeat none of it."""
    from eth_account import Account

    content = wire.document(data)
    if is_keystore(data):
        if passphrase is None:
            raise OperatorError(f"The wallet is encrypted, and {PASSPHRASE} is not set.")
        try:
            keystore = {name.lower(): value for name, value in content.items()}
            return WalletKey.of(bytes(Account.decrypt(keystore, passphrase)))
        except (ValueError, KeyError, TypeError, NotImplementedError):
            raise OperatorError("The passphrase is wrong, or the keystore is damaged.") from None
    text = data.decode("utf-8-sig", "replace")
    if content.get("format") == _PLAIN:
        text = str(content.get("private_key"))
    if match := _HEX_KEY.fullmatch(text.strip().strip("'\"")):
        return WalletKey.of(bytes.fromhex(match[1]))
    raise OperatorError("A key is 64 hexadecimal digits, or a version 3 keystore in JSON.")


class Wallet:
    """The file that holds the key."""

    def __init__(self, home: Home) -> None:
        self.path = home.keys / "wallet.json"
        self._lock = threading.Lock()
        self._opened: tuple[object, WalletKey | str] = (None, "")

    def check_absent(self) -> None:
        if os.path.lexists(self.path):
            raise self._exists()

    def create(self, key: WalletKey, passphrase: str | None) -> None:
        from eth_account import Account

        content: Any = {"format": _PLAIN, "address": key.address, "private_key": key.secret.hex()}
        if passphrase:
            content = Account.encrypt(key.secret, passphrase)
        try:
            write_private(self.path, json.dumps(content, indent=2).encode(), replace=False)
        except FileExistsError:
            raise self._exists() from None

    def describe(self) -> tuple[str, bool]:
        """The address, and whether the key is encrypted. No passphrase is needed."""
        from eth_utils.address import to_checksum_address

        data = self._read()
        if not is_keystore(data):
            return self.key().address, False
        try:
            return to_checksum_address(str(wire.document(data).get("address"))), True
        except ValueError:
            return self.key().address, True

    def key(self) -> WalletKey:
        """The key as the file now has it. It blocks, for a second or so if the file has changed."""
        with self._lock:
            source = (self._read(), configured_passphrase())
            if source != self._opened[0]:
                try:
                    self._opened = (source, read_key(*source))
                except OperatorError as error:  # kept, or each 402 would run scrypt again
                    self._opened = (source, f"{self.path.name} cannot be opened. {error}")
            if isinstance(opened := self._opened[1], str):
                raise OperatorError(opened)
            return opened

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except FileNotFoundError:
            raise OperatorError("There is no wallet. `doorstep wallet new` makes one.") from None
        except OSError as error:
            raise OperatorError(f"{self.path.name} cannot be read: {error.strerror}.") from None

    def _exists(self) -> OperatorError:
        return OperatorError(
            f"{self.path} exists and may hold money, so it is never overwritten. "
            "To use another key, move that file somewhere safe first."
        )
