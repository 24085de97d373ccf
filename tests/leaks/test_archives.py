"""Keys inside archives and git's packs."""

import asyncio
import base64
import bz2
import gzip
import io
import json
import lzma
import os
import struct
import subprocess
import tarfile
import tracemalloc
import zipfile
import zlib
from functools import partial
from types import SimpleNamespace

import pytest
from websockets.frames import Frame, Opcode

from gateway.archives.allowances import AgentShare
from gateway.known_keys.search import keys_in
from gateway.leaks.scanner import SLICE, UNSEARCHED, Scanner, scan
from gateway.leaks.upload import GuardedUpload
from gateway.model.body import Body
from gateway.model.message import Headers
from gateway.model.trace import Trace
from gateway.util.zstd import zstd
from tests.evidence import servers
from tests.evidence.servers import tarred
from tests.leaks.keys import aws, github, private, some
from tests.leaks.test_socket import guarded, wire

GIT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
COMMIT = "git add .; git -c user.name=A -c user.email=a@a.test commit -qm Work"
PROSE = "".join(f"{some(20, 'abcdefgh ')}\n" for _ in range(300))


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def as_npm_publishes(files):
    return json.dumps({"_attachments": {"a.tgz": {"data": b64(tarred(files))}}}).encode()


def b64(data, encode=base64.b64encode):
    return encode(data).decode()


def tar(files):
    return gzip.decompress(tarred(files))


def tarball(files, mode):
    with tarfile.open(fileobj=(data := io.BytesIO()), mode=mode) as archive:
        for name, content in files.items():
            (entry := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return data.getvalue()


FORMS = {
    "tar.xz": lambda files: lzma.compress(tar(files)),
    "tar.bz2": lambda files: bz2.compress(tar(files)),
    "tar.zst": lambda files: zstd.compress(tar(files)),
    "xz in base64": lambda files: base64.b64encode(lzma.compress(tar(files))),
    "bz2 in base64": lambda files: base64.b64encode(bz2.compress(tar(files))),
    "zst in base64": lambda files: base64.b64encode(zstd.compress(tar(files))),
    "several": lambda files: bz2.compress(bytes(20_000)) + lzma.compress(b"") + zipped(files),
    "gzip": lambda files: b"".join(gzip.compress(text.encode()) for text in files.values()),
    "tar.gz": tarred,
    "zip": zipped,
    "stored": lambda files: zipped(files, zipfile.ZIP_STORED),
    "multipart": lambda files: b"--a\r\n\r\n%b\r\n--a\r\n\r\n%b" % (zipped({}), zipped(files)),
    "npm": as_npm_publishes,
    "mail": lambda files: json.dumps(b64(zipped(files), base64.encodebytes)).encode(),
    "nested": lambda files: zipped({"a.tgz": tarred(files)}),
    "utf-16": lambda files: zipped({name: text.encode("utf-16") for name, text in files.items()}),
}


def filed(text):
    return [key._replace(filed=True) for key in keys_in(text.encode())]


async def trickled(data, step):
    scanner = Scanner("", 10**6)
    for at in range(0, len(data), step):
        scanner.push(data[at : at + step])
        await scanner.run(to_the_end=False)
    await scanner.run(to_the_end=True)
    assert not scanner.unread
    return list(scanner.keys.values())


def shell(script, folder, **env):
    command = ["sh", "-ec", script]
    return subprocess.run(command, cwd=folder, env=GIT | env, capture_output=True, timeout=60)


@pytest.mark.parametrize("pack", FORMS.values(), ids=FORMS)
async def test_a_key_in_an_archive_is_found_however_it_arrives(pack):
    key = aws()
    body = pack({"README": PROSE, ".env": f"A={key}"})
    bare = keys_in(body) if pack is FORMS["stored"] else []
    assert set(await scan(body, 10**6)) == set(await trickled(body, 7)) == {*filed(key), *bare}
    assert not await scan(pack({"README": PROSE}), 10**6)


def pzstd(data):
    frame = zstd.compress(data)
    return struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame


COMPRESSORS = {
    "gzip": gzip.compress,
    "xz": partial(lzma.compress, preset=0),
    "bzip2": bz2.compress,
    "zstd": zstd.compress,
    "pzstd": pzstd,
}
compressors = pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)


async def uploaded(pieces, length=None, headers=()):
    """What goes on, from a client that waits for the site after its `pieces`."""

    async def source():
        assert pieces, "the upload waits for more"
        return pieces.pop(0)

    async def refuse(keys, _read_on):
        if packed := [key for key in keys if key.filed]:  # zstd leaves a short text as it is
            raise LookupError(packed)

    call, body = SimpleNamespace(trace=Trace(), headers=Headers(headers)), Body(source, length)
    await GuardedUpload(call, Scanner("", None), refuse).install(body)
    sent, passing = b"", body.pieces()
    while pieces:
        sent += await anext(passing, b"")
    return sent


@compressors
async def test_a_key_across_two_members_is_found_wherever_it_and_the_body_are_cut(compress):
    text = f"A={(key := aws())}\n".encode()
    for cut in range(len(text) + 1):
        body = compress(text[:cut]) + compress(text[cut:])
        for at in range(1, len(body)):
            with pytest.raises(LookupError) as refused:
                await uploaded([body[:at], body[at:]], len(body))
            assert refused.value.args[0] == filed(key), (cut, at)


@compressors
async def test_and_across_the_frames_of_a_websockets_message(compress):
    key, (site, socket) = github(), guarded()
    one, other = compress(key[:20].encode()), compress(key[20:].encode())
    first, last = wire(Frame(Opcode.BINARY, one, fin=False), Frame(Opcode.CONT, other))
    await socket.write(first)
    with pytest.raises(LookupError) as refused:
        await socket.write(last)
    assert refused.value.args[0] == filed(key) and not site


def behind_a_false_start(text, mode="w:gz"):
    """The program has a zip's signature, and the name that seems to follow outlasts the tar."""
    program = b"PK\x03\x04" + bytes(22) + b"text"
    return tarball({"program": program, "env.gz": gzip.compress(text.encode())}, mode)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
async def test_the_end_of_a_body_ends_the_files_in_it(mode):
    body = behind_a_false_start(f"{PROSE}{(key := github())}", mode)
    assert await scan(body, None) == await scan(zstd.compress(body), None, "zstd") == filed(key)
    frame = wire(Frame(Opcode.BINARY, body))[0]
    for send in (uploaded([body], len(body)), uploaded([body, b""]), guarded()[1].write(frame)):
        with pytest.raises(LookupError) as refused:
            await send
        assert refused.value.args[0] == filed(key)


@compressors
@pytest.mark.parametrize("end", ["", " ghp_a"], ids=["prose", "a key's start"])
async def test_a_body_or_a_message_that_ends_with_an_archive_waits_for_nothing(compress, end):
    body, (site, socket) = compress(f"{PROSE}{end}".encode()), guarded()
    assert await uploaded([body], len(body)) == await uploaded([body, b""]) == body
    await socket.write(frame := wire(Frame(Opcode.BINARY, body))[0])
    assert site == frame


@compressors
@pytest.mark.parametrize("media", ["application/grpc", "application/octet-stream"])
async def test_nor_does_an_open_stream_whose_archive_ends_in_no_key(compress, media):
    packed = compress(PROSE.encode())
    message = struct.pack(">BI", 1, len(packed)) + packed
    assert await uploaded([message, message], headers={"Content-Type": media}) == message * 2


async def test_a_manuals_example_does_not_hold_an_archive():
    assert not await scan(tarred({"README": f"{PROSE}AKIA{'IOSFODNN7EXAMPLE'}"}), 10**6)


@pytest.mark.parametrize("hashed", ["sha1", "sha256"])
async def test_a_key_that_a_commit_adds_to_a_file_is_found_in_its_delta(tmp_path, hashed):
    (tmp_path / "settings").write_text(PROSE)
    script = f"""
        git init -q --object-format={hashed}; {COMMIT}; echo "$KEY" >> settings; {COMMIT}
        printf 'HEAD\\n^HEAD~\\n' | git pack-objects -q --revs --thin --stdout
    """
    pack = shell(script, tmp_path, KEY=(key := private())).stdout
    assert 0 < len(pack) < 1000, "the whole file was sent"
    assert await scan(pack, 10**6) == await trickled(pack, 3) == filed(key)


@pytest.mark.parametrize("padding", [b"", b"="])
async def test_the_last_letters_of_a_body_in_base64_count(padding):
    key = aws()
    for text in (f"{'ab ' * 99}{key} {some(n)}" for n in range(12)):
        body = base64.b64encode(zstd.compress(text.encode())).replace(b"=", padding)
        assert set(filed(key)) <= set(await scan(body, None)) & set(await trickled(body, 1))


async def test_an_agents_many_searches_take_one_turn_between_them(monkeypatch):
    monkeypatch.setattr("gateway.leaks.scanner.TimeSlice.expired", lambda _: True)
    crowded, body = AgentShare(), bytes(10 * SLICE)
    many = [asyncio.create_task(scan(body, None, share=crowded)) for _ in range(8)]
    await scan(body * 2, None, share=AgentShare())
    assert not any(search.done() for search in many)
    await asyncio.gather(*many)


async def test_what_cannot_be_unpacked_is_noted_and_hides_nothing_after_it():
    key, starts = github(), (b"\x1f\x8b\x08\0", b"\xfd7zXZ\0", b"BZh91AY&SY", b"\x28\xb5\x2f\xfd")
    damaged = [start + b"\xff" * 20 for start in starts]
    for unreadable in (zipped({"a": PROSE}, zipfile.ZIP_LZMA), *damaged):
        scanner = Scanner("", 10**6)
        scanner.push(unreadable + zipped({".env": key}))
        await scanner.run(to_the_end=True)
        assert scanner.unread and list(scanner.keys.values()) == filed(key)


async def test_a_bomb_is_unpacked_only_to_the_limit_and_a_cancelled_search_goes_on():
    inside, beyond, outside = github(), github(), github()
    files = {"a": bytes(2**19), "b": inside, "c": bytes(2**24), "d": beyond}
    scanner = Scanner("", 2**20)
    scanner.push(gzip.compress(zipped(files)) + f" {outside}".encode())
    keys_in(b"")  # builds the search's tables
    tracemalloc.start()
    while not (search := asyncio.create_task(scanner.run(to_the_end=True))).done():
        await asyncio.sleep(0)
        if not search.cancel():
            break
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert set(scanner.keys.values()) == {*filed(inside), *keys_in(outside.encode())}
    assert scanner.unread and peak < 2**19


@pytest.mark.parametrize("coding", ["", "zstd"], ids=["archive", "content coding"])
async def test_with_no_limit_a_bomb_is_left_unfinished_and_counts_as_a_key(monkeypatch, coding):
    monkeypatch.setattr("gateway.archives.allowances._FREE", 2**16)
    scanner = Scanner(coding, None)
    scanner.push(zstd.compress(bytes(2**22) + f"{PROSE}{github()}".encode()))
    await scanner.run(to_the_end=True)
    assert scanner.unread and [key.format for key in scanner.keys.values()] == [UNSEARCHED]


async def test_the_stored_entries_of_a_zip64_do_not_count_as_nested():
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for n, text in enumerate([*[PROSE] * 12, key := github()]):
            with archive.open(f"{n}.npy", "w", force_zip64=True) as entry:
                entry.write(text.encode())
    keys = await scan(data.getvalue(), None)
    assert set(filed(key)) <= set(keys) and UNSEARCHED not in [each.format for each in keys]


def widely(data):
    """As `zstd --long` packs a stream, with a window of 128 MiB."""
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 27})
    return packer.compress(data) + packer.flush()


async def test_a_wide_window_or_a_blank_file_or_deep_nesting_hides_no_key():
    text = f"{PROSE}{(key := github())}".encode()
    nested = text
    for _ in range(8):
        nested = zipped({"a": nested})
    wide = [
        {"id": lzma.FILTER_LZMA2, "dict_size": 2**27, "mode": lzma.MODE_FAST, "mf": lzma.MF_HC3}
    ]
    blank = gzip.compress(bytes(2**26) + text)
    for body in (widely(text), lzma.compress(text, filters=wide), blank, nested):
        assert await scan(body, None) == filed(key)
    assert [key.format for key in await scan(zipped({"a": nested}), None)] == [UNSEARCHED]


async def test_a_window_that_needs_too_much_memory_counts_as_a_key(monkeypatch):
    monkeypatch.setattr("gateway.archives.readers._MOST_MEMORY", 2**16)
    body = widely(f"{PROSE * 20}{github()}".encode())
    for coding in ("", "zstd"):
        assert [key.format for key in await scan(body, None, coding)] == [UNSEARCHED]


def encrypted(archive):
    return archive[:6] + bytes([archive[6] | 1]) + archive[7:]


def summed(head, size=4):
    return zlib.crc32(head).to_bytes(4, "little")[:size] + head


SEALED = {
    "7z": lambda data: b"7z\xbc\xaf\x27\x1c\0\4" + summed(data[:20]) + data,
    "RAR 4": lambda data: b"Rar!\x1a\x07\0" + summed(b"s\0\0\x0d\0" + bytes(6), 2) + data,
    "RAR 5": lambda data: b"Rar!\x1a\x07\1\0" + summed(b"\3\1\0\0") + data,
    "encrypted zip": lambda data: encrypted(zipped({"a": data})),
    "zip with LZMA": lambda data: zipped({"a": data}, zipfile.ZIP_LZMA),
}


@pytest.mark.parametrize("form", SEALED)
async def test_an_upload_that_cannot_be_opened_counts_as_a_key(form):
    sealed = SEALED[form](PROSE.encode())
    for body in (json.dumps({"content": b64(sealed)}).encode(), sealed):
        assert [key.format for key in await scan(body, None)] == [UNSEARCHED]
    assert [key.format for key in await scan(b"--part\r\n\r\n" + sealed, None)] == [UNSEARCHED]
    assert await scan(sealed, 10**6) == []


AROUND = {
    "zip": zipped,
    "stored": FORMS["stored"],
    "tar": lambda files: tarball(files, "w"),
    "tar.gz": lambda files: tarball(files, "w:gz"),
    "tar.xz in a zip": lambda files: zipped({"a.txz": tarball(files, "w:xz")}),
    "zip in base64": lambda files: base64.b64encode(zipped(files)),
}


@pytest.mark.parametrize("around", AROUND)
@pytest.mark.parametrize("form", SEALED)
async def test_so_does_one_in_another_archive_however_it_arrives(form, around):
    body = AROUND[around]({"README": PROSE.encode(), "backup": SEALED[form](PROSE.encode())})
    scanner = Scanner("", None)
    for at in range(0, len(body), 100):
        scanner.push(body[at : at + 100])
        await scanner.run(to_the_end=False)
    (key,) = await scan(body, None)
    assert key.format is UNSEARCHED and list(scanner.keys.values()) == [key]


@pytest.mark.parametrize("around", [None, "zip", "tar.gz"])
@pytest.mark.parametrize("form", SEALED)
def test_the_approval_of_one_such_stream_does_not_pass_another(gateway, origin, form, around):
    client, url = gateway.client("vault"), origin.page("/vault")
    one, other = (SEALED[form](os.urandom(2**19)) for _ in range(2))
    if around:
        one, other = (AROUND[around]({"README": PROSE.encode(), "a": x}) for x in (one, other))
    held = client.put(url, content=one).json()
    assert not any(request.body == one for request in origin.requests())
    gateway.operator.post(f"/api/approvals/{held['approval_id']}/approve", json={})
    refused = client.put(url, content=other)
    assert refused.headers["Doorstep-Reason"] == "leak_approval"
    gateway.operator.post(f"/api/approvals/{refused.json()['approval_id']}/deny", json={})
    assert client.put(url, content=one).status_code == 200


@pytest.mark.parametrize(
    "data",
    [
        b"PK\x03\x04" + b"\xe7" * 99,
        b"PK\x03\x04\x0f\x84\x7d\x01\0\0" + bytes(99),
        b"PK\x03\x04\x0f\x84\x7d\x01\0\0" + b"\x09\0" * 99,
        b"Rar!\x1a\x07\0" + bytes(99),
        b"Rar!\x1a\x07\1\0" + bytes(99),
        b"7z\xbc\xaf\x27\x1c" + bytes(99),
    ],
    ids=["zip", "zip with no name", "zip with no text for a name", "RAR 4", "RAR 5", "7z"],
)
async def test_a_signature_in_a_program_or_other_data_holds_nothing(data):
    assert await scan(data, None) == []


async def test_a_zip_with_bzip2_is_searched_and_not_held():
    key = github()
    assert await scan(zipped({"a": PROSE}, zipfile.ZIP_BZIP2), None) == []
    assert await scan(zipped({"a": f"{PROSE} {key}"}, zipfile.ZIP_BZIP2), None) == filed(key)


async def test_a_plain_body_that_calls_itself_gzip_is_searched_as_it_is():
    assert await scan(key := github().encode(), None, "gzip") == keys_in(key)


def bomb(first="", size=0):
    return zstd.compress(f"{first} {'.' * 2**26}{PROSE}{github()}".encode()) + os.urandom(size)


@pytest.mark.parametrize("size", [0, 2**19], ids=["whole", "streamed"])
def test_what_unpacks_too_far_leaves_only_on_a_persons_word(gateway, origin, size):
    client, url, body = gateway.client("backup"), origin.page("/backup"), bomb("Monday", size)
    held = client.put(url, content=body)
    said = held.json()
    assert said["reason"] == "leak_approval" and "not be fully searched" in said["detail"]
    assert "holds a credential" not in held.text and "not searched" in str(gateway.decision(held))
    assert not any(request.body == body for request in origin.requests())
    gateway.operator.post(f"/api/approvals/{said['approval_id']}/approve", json={})
    assert client.put(url, content=bomb("Tuesday", size)).json()["reason"] == "leak_approval"
    assert client.put(url, content=body).status_code == 200
    assert origin.requests()[-1].body == body


def test_allowing_unsearched_data_allows_no_key_and_many_keys_do_not_hide_it(gateway, origin):
    client, url = gateway.client("layers"), origin.page("/layer")
    path = f"/api/approvals/{client.put(url, content=bomb()).json()['approval_id']}"
    gateway.operator.post(f"{path}/approve", json={"allow_for": "1h"}).raise_for_status()
    assert client.put(url, content=bomb("Another")).status_code == 200
    keys = " ".join([aws(), private(), *(github() for _ in range(12))])
    said = client.put(url, content=bomb(keys)).json()
    ticket = gateway.operator.get(f"/api/approvals/{said['approval_id']}").json()
    assert "not be fully searched" in ticket["summary"] and "GitHub token" in ticket["summary"]
    assert ticket["details"]["unsearched"]


def test_the_card_of_a_published_package_does_not_hold_it(gateway, origin):
    body = as_npm_publishes({".env": github()})
    held = gateway.client("publisher").put(origin.page("/a"), content=body).json()
    card = gateway.operator.get(path := f"/api/approvals/{held['approval_id']}").text
    gateway.operator.post(f"{path}/deny", json={})
    assert "GitHub token" in card and body[-50:-20].decode() not in card and not origin.requests()


@pytest.mark.parametrize("size", [0, 2**20], ids=["whole", "streamed"])
def test_git_pushes_a_committed_key_only_on_a_persons_word(gateway, origin, tmp_path, size):
    servers.git(origin, tmp_path)
    (work := tmp_path / "work").mkdir()
    url = origin.url("/search.git", scheme="http").replace("://", "://me:secret@")

    def push(first="true"):
        script = f"{first}; git push -q {url} HEAD:refs/heads/main"
        return shell(script, work, http_proxy=gateway.proxy_url("pusher")).returncode

    (work / "README").write_text(PROSE)
    assert push(f"git init -q; {COMMIT}") == 0
    (work / "a.pem").write_text(private())
    (work / "data").write_bytes(os.urandom(size))
    (work / "prod.env").write_text(f"{PROSE[::-1]}\nTOKEN={github()}\n")
    assert push(COMMIT) != 0
    assert shell("git -C search.git rev-list --count main", tmp_path).stdout == b"1\n"
    pending = gateway.operator.get("/api/approvals").json()["pending"]
    (ticket,) = [each for each in pending if each["site"] == origin.host]
    assert "GitHub token, private key" in ticket["summary"]
    gateway.operator.post(f"/api/approvals/{ticket['id']}/approve", json={}).raise_for_status()
    assert push() == 0


def test_only_the_push_that_adds_a_sealed_file_waits(gateway, origin, tmp_path):
    servers.git(origin, tmp_path)
    (work := tmp_path / "work").mkdir()
    url = origin.url("/search.git", scheme="http").replace("://", "://me:secret@")

    def push(first):
        script = f"{first}; git push -q {url} HEAD:refs/heads/main"
        return shell(script, work, http_proxy=gateway.proxy_url("pusher")).returncode

    (work / "sample.7z").write_bytes(SEALED["7z"](PROSE.encode()))
    assert push(f"git init -q; {COMMIT}") != 0
    pending = gateway.operator.get("/api/approvals").json()["pending"]
    (ticket,) = [each for each in pending if each["site"] == origin.host]
    gateway.operator.post(f"/api/approvals/{ticket['id']}/approve", json={}).raise_for_status()
    assert push("true") == 0
    assert push(f"echo more > README; {COMMIT}") == 0
