"""What can be checked on this machine: file modes, the CA and the signing keys."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from gateway.home import Home
from gateway.signing.doctor import Finding, when
from gateway.signing.keyfiles import KeyFile
from gateway.signing.keyring import TEST_KEY, KeyRing

SET_CLOCK = "Set the clock by NTP, for example with `timedatectl set-ntp true`."
_AS_OWNER = "Run this as the user that runs the gateway."
_CA_NOTICE = 30 * 86400
_CLOCK_SLACK = 60


def check_modes(home: Home) -> list[Finding]:
    try:
        faults = [
            *_open_to_others([home.keys, home.state, *home.keys.rglob("*")], 0o077, "go-rwx"),
            *_open_to_others([home.root, home.policies, *home.policies.glob("*")], 0o002, "o-w"),
        ]
    except OSError as error:
        detail = f"Cannot read {error.filename}: {error.strerror}."
        faults = [Finding("files", "fail", detail, _AS_OWNER)]
    return faults or [Finding("files", "ok", f"Only their owner can read the keys in {home.keys}.")]


def _open_to_others(paths: list[Path], bits: int, mode: str) -> Iterator[Finding]:
    for path in filter(os.path.exists, paths):
        if (found := path.stat().st_mode & 0o777) & bits:
            detail = f"{path} is open to other users (mode {found:04o})."
            yield Finding("files", "fail", detail, f"Run `chmod {mode} {shlex.quote(str(path))}`.")


def check_ca(home: Home, now: float) -> Finding:
    path = home.keys / "ca.pem"
    renew = f"Delete {path} and restart the gateway, which makes a new CA; then restart the agents."
    try:
        pem = path.read_bytes()
        certificate = x509.load_pem_x509_certificate(pem)
        if load_pem_private_key(pem, None).public_key() != certificate.public_key():
            raise ValueError
    except FileNotFoundError:
        return Finding("ca", "ok", "The interception CA will be made on first start.")
    except OSError as error:
        return Finding("ca", "fail", f"Cannot read {path}: {error.strerror}.", _AS_OWNER)
    except (ValueError, TypeError):
        return Finding("ca", "fail", f"{path} does not hold a certificate and its key.", renew)
    start = certificate.not_valid_before_utc.timestamp()
    end = certificate.not_valid_after_utc.timestamp()
    if now < start:
        return Finding("ca", "fail", f"The CA is not valid until {when(start)}.", SET_CLOCK)
    if now > end:
        return Finding("ca", "fail", f"The CA expired on {when(end)}.", renew)
    if now > end - _CA_NOTICE:
        return Finding("ca", "warn", f"The CA expires on {when(end)}.", renew)
    return Finding("ca", "ok", f"The interception CA is valid until {when(end)}.")


def check_key(file: KeyFile, ring: KeyRing, now: float) -> Finding:
    key = ring.active(now)
    if key.id == TEST_KEY:
        detail = "The active key is RFC 9421's test key, with which anyone can sign."
        return Finding("key", "fail", detail, f"Run {file.command('rotate --now')}.")
    if (made := ring.keys[-1].created) > now + _CLOCK_SLACK:
        return Finding("key", "fail", f"A key was made in the future, on {when(made)}.", SET_CLOCK)
    if now > ring.expires(key, file.identity):
        detail = f"Key {key.id} dates from {when(key.created)}, past identity.key_lifetime."
        return Finding("key", "warn", detail, f"Run {file.command('rotate')}.")
    return Finding("key", "ok", f"Key {key.id} is active.")
