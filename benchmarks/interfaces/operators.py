"""Rows for what an operator asks of the commands and the console, with a short and a long log."""

import tempfile
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import sqlalchemy as sa

from benchmarks.console_queries import FILL
from benchmarks.interfaces import inputs
from benchmarks.interfaces.bench import Bench
from benchmarks.interfaces.doors import Said
from benchmarks.interfaces.timing import Row, Rows
from gateway.store import audit

_LOG_ROWS = (1000, 100_000)
_ROWS_PER_AUDIT_RECORD = 20
# The gateway would drop old records, and a report counts only what was delivered.
_AS_JUST_READ = sa.text(
    "UPDATE decisions SET at = :now - (:rows - at) / 10, status = 200, upstream_status = 200 "
    "WHERE at <= :rows"
)
# The work, its command, its route in the console, and what the answer must have.
_REPORTS = [
    (
        "Read the log",
        "log --site site7.test",
        "/api/traffic?site=site7.test",
        "site7.test/articles",
    ),
    ("Usage by site", "usage", "/api/usage", "site7.test"),
    ("Usage as telemetry", "usage --telemetry", "", "site7.test/articles"),
    ("List agents", "agents list", "/api/agents", "default"),
    ("List the busiest sites", "", "/api/sites", ".test"),
    ("Show budgets", "payments budgets", "/api/spending", "1000"),
    ("Verify the audit record", "audit verify --json", "", '"fault": null'),
]


def operating(b: Bench) -> Rows:
    def command(words: str, expected: str, _: object) -> None:
        b.cli.run(*words.split()).has(expected)

    def console(path: str, expected: str, _: object) -> None:
        reply = b.gateway.operator.get(path)
        Said(reply.is_success, reply.text).has(expected)

    def back_up(folder: Path, _: object = None) -> Path:
        b.cli.run("backup", str(archive := Path(tempfile.mkdtemp(dir=folder)) / "home.tar.gz"))
        assert archive.stat().st_size
        return archive

    def restore(archive: Path) -> None:
        b.cli.run("restore", str(archive), "--home", str(archive.with_name("home"))).check()

    with tempfile.TemporaryDirectory() as name:
        (page := (folder := Path(name)) / "manual.html").write_text(inputs.manual_as_html())
        for work, words, expected in [
            ("Check the policy", "check --json", '"faults": []'),
            ("Classify a long manual", f"classify {page} --json", '"outcome": "ok"'),
            ("Print a client's variables", "env", "HTTPS_PROXY"),
            ("Export the key directory", f"keys export {folder}/site", "signatures-directory"),
        ]:
            yield Row(work, "CLI", partial(command, words, expected))
        yield Row("Start, and list the tools", b.stdio.name, partial(_list_tools, b), b.stdio.close)
        grow = _growing(b)
        for rows in _LOG_ROWS:
            fill, size = partial(grow, rows), f"with {rows:,} more requests logged"
            for work, words, path, expected in _REPORTS:
                if words:
                    yield Row(f"{work}, {size}", "CLI", partial(command, words, expected), fill)
                if path:
                    yield Row(f"{work}, {size}", "console", partial(console, path, expected), fill)
            yield Row(f"Back up, {size}", "CLI", partial(back_up, folder), fill)
            yield Row(f"Restore, {size}", "CLI", restore, lambda f=fill: back_up(folder, f()))


def _list_tools(b: Bench, _: None) -> None:
    assert "fetch" in [tool["name"] for tool in b.stdio.ask("tools/list")["tools"]]


def _growing(b: Bench) -> Callable[[int], None]:
    """Adds so many records to the log, the first time that it is asked."""

    @cache
    def grow(rows: int) -> None:
        with b.gateway.transaction() as conn:
            conn.execute(sa.text(FILL), {"rows": rows})
            conn.execute(_AS_JUST_READ, {"now": time.time(), "rows": rows})
            for number in range(rows // _ROWS_PER_AUDIT_RECORD):
                audit.append(conn, "policy.changed", {"number": number})

    return grow
