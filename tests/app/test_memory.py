"""Giving memory back."""

import psutil

from gateway.app.memory import memory_trimmer


async def test_what_is_freed_after_the_work_has_stopped_is_given_back(monkeypatch):
    monkeypatch.setattr("time.process_time", iter(n / 100 for n in range(100)).__next__)
    tidy, process = memory_trimmer(), psutil.Process()
    buffers = [b"x" * size for size in [65_000] * 1000]
    await tidy()
    before = process.memory_info().rss
    buffers[:] = buffers[::10]  # those that stay keep the heap from shrinking by itself
    await tidy()
    assert before - process.memory_info().rss > 30_000_000
