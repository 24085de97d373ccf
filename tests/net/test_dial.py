"""Name resolution, with the resolver replaced so that no query leaves the machine."""

import asyncio
import socket
import threading

import pytest

from gateway.model.outcome import Refusal
from gateway.model.target import Target
from gateway.net.byte_stream import ByteStream
from gateway.net.dial import Dialer
from gateway.policy.schema import Settings


@pytest.fixture
def answers(monkeypatch):
    table = {}

    def resolve(host, port, *_args, **_options):
        found = table[host]() if callable(table.get(host)) else table.get(host)
        if not found:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, 0)) for each in found]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return table


def dialer(**settings):
    made = Settings.model_validate(settings)
    return Dialer(lambda: made)


async def test_only_answers_that_pass_the_guard_are_dialled(answers):
    with socket.create_server(("127.0.0.2", 0)) as closed:
        port = closed.getsockname()[1]
        with socket.create_server(("127.0.0.3", port)):
            guarded = dialer(network={"allow_private": "127.0.0.3"})
            target = Target.parse(f"http://moving.test:{port}")
            answers["moving.test"] = ["127.0.0.2", "127.0.0.3"]
            pipe = await guarded.connect(target, None, ByteStream)
            assert pipe.transport.get_extra_info("peername")[0] == "127.0.0.3"
            pipe.close()
            answers["moving.test"] = ["127.0.0.2"]
            with pytest.raises(Refusal) as caught:
                await guarded.connect(target, None, ByteStream)
    assert caught.value.reason == "private_address"
    assert "127.0.0.2" not in str(caught.value)


async def test_dead_names_time_out_and_hold_up_no_other(answers):
    release = threading.Event()
    guarded = dialer(limits={"dns_timeout": "1s"})
    answers.update({f"slow{n}.test": lambda: release.wait(30) and None for n in range(8)})
    names = [*list(answers) * 10, "missing.test"]
    results = await asyncio.gather(
        *(guarded.connect(Target.parse(f"http://{name}"), None, ByteStream) for name in names),
        return_exceptions=True,
    )
    release.set()
    assert [each.reason for each in results] == ["dns_timeout"] * 80 + ["dns_failed"]
