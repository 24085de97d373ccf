"""Formats, the move to PostgreSQL, and backups."""

import shutil
import tarfile
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory

from gateway.auth import agents
from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.store import backup, migrate
from gateway.store.opening import open_store
from gateway.store.tables import every_table


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    with store.transaction() as conn:
        every_table().drop_all(conn)
        migrate.VERSION.drop(conn)
        migrate.upgrade(conn)
        assert compare_metadata(MigrationContext.configure(conn), every_table()) == []
        assert migrate.revision_of(conn) == migrate.revisions()[-1]
    scripts = ScriptDirectory(str(migrate.MIGRATIONS)).walk_revisions()
    assert [script.revision for script in scripts] == migrate.revisions()[::-1]


@pytest.mark.parametrize("fails", [False, True])
def test_a_new_release_migrates_at_start_wholly_or_not_at_all(store, tmp_path, monkeypatch, fails):
    with store.transaction() as conn:
        agents.add(conn, "veteran")
    later = shutil.copytree(migrate.MIGRATIONS, tmp_path / "migrations")
    (later / "versions" / "9999_more.py").write_text(
        "from alembic import op\n"
        f"revision, down_revision = '9999', {migrate.revisions()[-1]!r}\n"
        "def upgrade():\n"
        "    op.execute('ALTER TABLE agents ADD COLUMN more TEXT')\n"
        f"    assert not {fails}\n"
    )
    home = Home(tmp_path / "home")
    with monkeypatch.context() as release:
        release.setattr(migrate, "MIGRATIONS", later)
        if fails:
            with pytest.raises(AssertionError):
                open_store(home, store.url)
        else:
            open_store(home, store.url).close()
    with store.transaction() as conn:
        assert "veteran" in agents.names(conn)
        columns = {column["name"] for column in sa.inspect(conn).get_columns("agents")}
        assert ("more" in columns) != fails


def test_a_newer_store_is_refused_untouched(store, tmp_path):
    with store.transaction() as conn:
        conn.execute(migrate.VERSION.update().values(version_num="9999"))
    store.engine.dispose()
    home = Home(tmp_path / "home")
    before = [path.read_bytes() for path in home.state.glob("*.db")]
    with pytest.raises(OperatorError, match="format 9999"):
        open_store(home, store.url)
    assert [path.read_bytes() for path in home.state.glob("*.db")] == before
    with store.transaction() as conn:
        assert conn.scalar(sa.select(migrate.VERSION)) == "9999"


def test_a_home_never_falls_back_to_an_empty_store(tmp_path, postgres):
    home = Home(tmp_path).prepare()
    with closing(open_store(home, postgres.new_database())) as first, first.transaction() as conn:
        agents.add(conn, "veteran")
    with pytest.raises(OperatorError, match="state is in another"):
        open_store(home, postgres.new_database())
    with closing(open_store(home)) as again, again.transaction() as conn:
        assert "veteran" in agents.names(conn)


def test_a_running_home_survives_backup_and_restore_between_engines(
    make_gateway, origin, postgres, tmp_path
):
    url = origin.page("/")
    policy = {
        "identity": {"url": "https://agents.test"},
        "sites": {"match": "no.test", "access": "deny"},
    }
    gateway = make_gateway(policy)
    token = gateway.token("veteran")
    (gateway.home.state / "sessions/ses_1/chromium").mkdir(parents=True)
    for name in ("keep", "chromium/Cookies"):
        (gateway.home.state / "sessions/ses_1" / name).write_text("kept")
    assert gateway.client(token=token).get(url).status_code == 200

    for step, store in enumerate([postgres.new_database(), None], 1):
        archive, home = tmp_path / f"{step}.tar.gz", tmp_path / f"home{step}"
        gateway.cli("backup", archive)
        assert archive.stat().st_mode & 0o777 == 0o600
        with pytest.raises(OperatorError, match="in use as a home"):
            backup.restore(archive, gateway.home)
        gateway.stop()
        gateway.cli("restore", archive, "--home", home)
        assert (home / "state/sessions/ses_1/chromium/Cookies").read_text() == "kept"
        assert (home / "keys/ca.pem").stat().st_mode & 0o777 == 0o600
        old_trust, gateway = gateway.tls, make_gateway(home=home, store=store)
        client = gateway.client(token=token, verify=old_trust)
        assert client.get(url).status_code == 200
        assert len(gateway.decisions(site=origin.host)) == step + 1
        assert client.get("https://no.test/").json()["outcome"] == "denied"
    keys = {seen.headers["Signature-Input"].split("keyid=")[1][:45] for seen in origin.seen}
    assert len(keys) == 1


@pytest.mark.parametrize("damage", ["cut", "flipped", "escaping", "text"])
def test_a_bad_archive_restores_nothing(tmp_path, damage):
    home, archive = Home(tmp_path / "old").prepare(), tmp_path / "backup.tar.gz"
    with closing(open_store(home)) as store:
        backup.back_up(home, store, archive)
    data = archive.read_bytes()
    if damage == "escaping":
        with tarfile.open(archive, "w:gz") as tar:
            tar.add(__file__, "keys/../../../escaped")
    else:
        flipped = data[:-8] + bytes([data[-8] ^ 1]) + data[-7:]
        archive.write_bytes({"cut": data[:-200], "flipped": flipped, "text": b"hello"}[damage])
    with pytest.raises(OperatorError, match="not a whole Doorstep backup"):
        backup.restore(archive, Home(tmp_path / "new"))
    assert list((tmp_path / "new").iterdir()) == []
    assert not (tmp_path / "escaped").exists()
