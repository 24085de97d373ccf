import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from cryptography.hazmat.primitives import serialization as form
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from joserfc.jwk import OKPKey

from gateway.model.outcome import OperatorError
from gateway.policy.schema.identity import Identity
from gateway.signing.keyfiles import KeyFile, parse_private_key

KEY = ed25519.Ed25519PrivateKey.generate()


def pem(key, encryption=None):
    encryption = encryption or form.NoEncryption()
    return key.private_bytes(form.Encoding.PEM, form.PrivateFormat.PKCS8, encryption)


JWK = OKPKey.import_key(pem(KEY)).as_dict(private=True)
PUBLIC = KEY.public_key().public_bytes(form.Encoding.PEM, form.PublicFormat.SubjectPublicKeyInfo)
SAVED = {
    "pem": pem(KEY),
    "pem from notepad": b"\xef\xbb\xbf" + pem(KEY).replace(b"\n", b"\r\n"),
    "pem with its public half": b"# our key\n" + PUBLIC + pem(KEY),
    "jwk": json.dumps(JWK).encode(),
    "jwk from notepad": json.dumps(JWK, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "set of one": json.dumps({"keys": [JWK | {"kid": "mine", "alg": "EdDSA"}]}).encode(),
}
UNUSABLE = {
    "neither PEM nor a JWK": b"\x00\xff",
    "no private keys": PUBLIC,
    "2 private keys": pem(KEY) * 2,
    "encrypted": pem(KEY, form.BestAvailableEncryption(b"word")),
    "it is not an Ed25519 key": pem(ec.generate_private_key(ec.SECP256R1())),
    "not a PKCS #8": KEY.private_bytes(
        form.Encoding.PEM, form.PrivateFormat.OpenSSH, form.NoEncryption()
    ),
    "public key": json.dumps(JWK | {"d": None}).encode(),
    "does not belong": json.dumps(JWK | {"x": "A" * 43}).encode(),
    "JWK is not an Ed25519": json.dumps(JWK | {"crv": "X25519"}).encode(),
    "2 keys": json.dumps({"keys": [JWK, JWK]}).encode(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_key_is_read_as_people_save_it(name):
    assert parse_private_key(SAVED[name]).private_bytes_raw() == KEY.private_bytes_raw()


@pytest.mark.parametrize("cause", UNUSABLE)
def test_anything_else_is_refused_with_its_cause(cause):
    with pytest.raises(ValueError, match=cause):
        parse_private_key(UNUSABLE[cause])


@pytest.fixture
def file(tmp_path):
    return KeyFile(tmp_path / "signing.json", Identity())


def test_the_file_is_private_and_a_standard_key_set(file):
    (key,) = file.open(5).keys
    assert file.path.stat().st_mode & 0o777 == 0o600
    (stored,) = json.loads(file.path.read_text())["keys"]
    assert OKPKey.import_key(stored).thumbprint() == key.id
    assert stored["d"] not in repr(file.read())


def test_those_who_race_share_one_first_key_and_lose_no_change(file):
    def count(_):
        return file.change(0, lambda ring: replace(ring, cached_until=ring.cached_until + 1))

    with ThreadPoolExecutor(8) as pool:
        rings = list(pool.map(count, range(16)))
    assert len({ring.keys[0].id for ring in rings}) == 1
    assert file.read().cached_until == 16


@pytest.mark.parametrize("text", ["", "[]", '{"format": 2}', '{"format": 1, "keys": []}'])
def test_a_file_that_cannot_be_read_is_never_overwritten(file, text):
    file.path.write_text(text)
    with pytest.raises(OperatorError, match="Restore it"):
        file.change(0, lambda ring: ring)
    assert file.path.read_text() == text
