"""The cache's bounds, and its disk when that goes wrong."""

import shutil
from types import SimpleNamespace

import pytest

from gateway.cache.entry import Entry
from gateway.cache.keys import Key, digest
from gateway.cache.storage import Storage
from gateway.model.message import Headers
from gateway.util.metrics import Metrics
from gateway.util.tasks import Tasks
from tests.harness.world import FixedPolicy

KEY = Key("exact", ())


class Cache:
    def __init__(self, folder, bounds="{}"):
        self.policy, self.metrics = FixedPolicy(f"cache: {bounds}"), Metrics(int, int)
        self.storage = Storage(folder, self.policy, Tasks(), self.metrics)

    async def __aenter__(self):
        await self.storage._take_in(set())
        return self

    async def __aexit__(self, *_):
        await self.storage.stop()

    def put(self, url, body=b"body"):
        entry = Entry(200, "OK", Headers({"X-Raw": "\udcff"}), 0, 60, body)
        self.storage.put(digest(url), KEY.slot(0), entry, "agent")

    async def get(self, url):
        slot = self.storage.find(digest(url), KEY)
        entry = slot and await self.storage.get(digest(url), slot)
        return entry and entry.body

    def bytes(self, use):
        return self.metrics.registry.get_sample_value("doorstep_cache_bytes", {"use": use})


async def test_the_least_recently_used_make_room_on_disk_and_in_memory(tmp_path):
    body = bytes(20_000)
    async with Cache(tmp_path, "{disk: 200KiB, memory: 200KiB}") as cache:
        for n in range(30):
            cache.put(str(n), body)
            await cache.storage._disk._run(int)
            assert await cache.get("0") == body
            assert cache.bytes("memory") <= 50 * 1024
        assert (await cache.get("1"), await cache.get("25")) == (None, body)
    assert 100_000 < sum(file.stat().st_size for file in tmp_path.iterdir()) <= 200 * 1024
    async with Cache(tmp_path, "{enabled: false}"):
        pass
    assert not list(tmp_path.iterdir())


async def test_the_index_is_bounded_without_a_disk(tmp_path):
    async with Cache(tmp_path, "{disk: 0, memory: 48000}") as cache:
        for n in range(100):
            cache.put(str(n))
        assert (len(cache.storage.slots), await cache.get("99")) == (20, b"body")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "damage",
    [
        lambda file, _: file.write_bytes(b""),
        lambda file, _: file.write_bytes(file.read_bytes()[:-1]),
        lambda file, _: file.write_bytes(file.read_bytes().replace(b"200", b"301")),
        lambda file, other: shutil.copy(other, file),
    ],
)
async def test_a_damaged_file_is_a_miss(tmp_path, damage):
    async with Cache(tmp_path) as cache:
        cache.put("a")
        cache.put("b")
    damage(*(next(tmp_path.glob(f"{digest(url)}-*")) for url in "ab"))
    async with Cache(tmp_path) as cache:
        assert (await cache.get("a"), await cache.get("b")) == (None, b"body")
    assert len(list(tmp_path.iterdir())) == 1


async def test_a_nearly_full_disk_is_left_to_the_store(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=2**20))
    async with Cache(tmp_path) as cache:
        cache.put("a")
        assert await cache.get("a") == b"body"
    assert not list(tmp_path.iterdir())
    assert cache.bytes("in_transit") == 0


async def test_a_folder_that_is_taken_or_unusable_leaves_the_memory(tmp_path):
    (tmp_path / "file").touch()
    async with Cache(tmp_path / "cache"):
        for name in ("cache", "file"):
            async with Cache(tmp_path / name) as second:
                second.put("a")
                assert await second.get("a") == b"body"
    assert not list((tmp_path / "cache").iterdir())
