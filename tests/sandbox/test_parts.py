import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.sandbox import NoSandbox
from gateway.sandbox.files import View, arguments
from gateway.sandbox.mounts import Mounts
from gateway.sandbox.names import Names


def query(name, kind=1):
    labels = b"".join(bytes([len(label)]) + label for label in name.split(b"."))
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack("!BHH", 0, kind, 1)


def test_a_name_keeps_its_stand_in():
    names = Names()
    asked = (b"a.test", b"b.test", b"A.test", b"app.localhost")
    found = [".".join(map(str, names.answer(query(name))[-4:])) for name in asked]
    assert list(map(names.host_at, found)) == ["a.test", "b.test", "a.test", "127.0.0.1"]


def test_other_records_are_empty_and_a_name_cannot_carry_a_header():
    assert Names().answer(query(b"a.test", kind=16))[3:8] == b"\x80\0\1\0\0"
    assert Names().answer(query(b"a\r\nHost: b.test"))[3:8] == b"\x83\0\1\0\0"


@given(st.integers(0, 24), st.binary(max_size=40))
def test_a_broken_query_raises_nothing(cut, rest):
    Names().answer(query(b"a.test")[:cut] + rest)


def test_a_folder_is_found_wherever_it_is_mounted():
    mounts = Mounts(
        b"1 0 8:1 / / rw - ext4 /dev/a rw\n"
        b"2 1 8:2 / /data rw shared:1 - xfs /dev/b rw\n"
        b"3 1 8:2 /users /my\\040home rw - xfs /dev/b rw\n"
    )
    assert mounts.aliases(Path("/my home/a")) == {Path("/my home/a"), Path("/data/users/a")}
    assert mounts.aliases(Path("/data/b")) == {Path("/data/b")}


def test_a_secrets_file_that_the_command_could_make_is_refused(tmp_path):
    with pytest.raises(NoSandbox, match=r"would read .*key, which the command could make"):
        arguments(View(tmp_path, hidden=(tmp_path / "key",)))
