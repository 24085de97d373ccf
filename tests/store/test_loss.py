"""A store that is lost is never taken for a new one."""

import shutil
from contextlib import closing

import pytest
import sqlalchemy as sa

from gateway.auth import agents
from gateway.home import Home
from gateway.model.outcome import OperatorError
from gateway.net.ca import CertificateAuthority
from gateway.store import audit, backup, identity, migrate
from gateway.store.changes import Changes
from gateway.store.database import SQLITE_FILE, Store, StoreLost
from gateway.store.opening import REMEMBERED, open_store, start_afresh
from gateway.store.tables import every_table
from gateway.store.tables.core import changes
from tests.harness import wait_for
from tests.harness.origin import read_to_end
from tests.payments.shop import Shop, give_wallet, policy, reason

WAYS_BACK = "doorstep restore.*doorstep new-store"
PORTS = ["--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]


def used_home(root, url=None, *, by_first_release=False):
    home = Home(root).prepare()
    with closing(open_store(home, url)) as store, store.transaction() as conn:
        agents.add(conn, "veteran")
        audit.append(conn, "policy.changed", {})
        if by_first_release:
            conn.execute(changes.delete().where(changes.c.topic == identity.TOPIC))
            (home.keys / identity.NOTE).unlink()
            (home.state / "running").mkdir()
            home.operator_secret()
            CertificateAuthority(home)
    return home


def names(home, url=None):
    with closing(open_store(home, url)) as store, store.transaction() as conn:
        return set(agents.names(conn)) - {"default"}


def lose(home, how, url=None):
    path = home.state / SQLITE_FILE
    if how == "removed":
        path.unlink()
    elif how == "emptied":
        path.write_bytes(b"")
    elif how == "state removed":
        shutil.rmtree(home.state)
        home.prepare()
    elif how == "replaced":
        (used_home(home.root / "other").state / SQLITE_FILE).replace(path)
    else:
        with closing(Store(home, url)) as store, store.transaction() as conn:
            kept = [] if how == "rows deleted" else [migrate.VERSION]
            for table in [*every_table().sorted_tables[::-1], *kept]:
                conn.execute(sa.schema.DropTable(table) if how == "dropped" else table.delete())


def spoil(home, table):
    """Overwrite a table's first page, as a failing disk would."""
    with closing(Store(home)) as store, closing(store.engine.raw_connection()) as raw:
        run = raw.cursor().execute
        wait_for(lambda: run("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0] == 0)
        (page,) = run("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
        (size,) = run("PRAGMA page_size").fetchone()
    with (home.state / SQLITE_FILE).open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)


@pytest.mark.parametrize("by_first_release", [False, True])
@pytest.mark.parametrize(
    ("engine", "how"),
    [
        *(("sqlite", how) for how in ("removed", "emptied", "state removed", "rows deleted")),
        *(("postgresql", how) for how in ("dropped", "truncated", "rows deleted")),
    ],
)
def test_a_lost_store_is_refused_until_a_new_one_is_asked_for(
    tmp_path, request, engine, how, by_first_release
):
    url = request.getfixturevalue("postgres").new_database() if engine != "sqlite" else None
    home = used_home(tmp_path, url, by_first_release=by_first_release)
    lose(home, how, url)
    for given in (None, url):  # a refusal leaves nothing that the next attempt would accept
        with pytest.raises(OperatorError, match=WAYS_BACK):
            open_store(home, given)
    start_afresh(home)
    assert names(home) == set()


def test_a_home_of_the_first_release_opens_whole_and_is_then_told_from_others(tmp_path):
    home = used_home(tmp_path / "a #?% home", by_first_release=True)
    older = (home.state / SQLITE_FILE).read_bytes()
    assert names(home) == {"veteran"}
    lose(home, "replaced")
    with pytest.raises(OperatorError, match="not the one"):
        open_store(home)
    (home.state / SQLITE_FILE).write_bytes(older)
    assert names(home) == {"veteran"}


def test_a_sound_store_is_never_given_up(tmp_path, postgres):
    home, url = used_home(tmp_path / "a"), postgres.new_database()
    used_home(tmp_path / "b", url)
    with pytest.raises(OperatorError, match="is sound"):
        start_afresh(home)
    with pytest.raises(OperatorError, match="in use"):
        start_afresh(home, url)
    assert names(home) == names(Home(tmp_path / "new replica").prepare(), url) == {"veteran"}


def test_a_move_to_postgresql_neither_hides_a_loss_nor_leaves_a_way_back(tmp_path, postgres):
    lost, moved, url = used_home(tmp_path / "a"), used_home(tmp_path / "b"), postgres.new_database()
    lose(lost, "removed")
    with pytest.raises(OperatorError, match=WAYS_BACK):
        open_store(lost, url)
    assert names(moved, url) == {"veteran"}
    (moved.keys / REMEMBERED).unlink()
    with pytest.raises(OperatorError, match="--store"):  # the file that it left is out of date
        open_store(moved)


@pytest.mark.parametrize(
    ("engine", "how"),
    [
        *(("sqlite", how) for how in ("removed", "emptied", "replaced", "rows deleted")),
        *(("postgresql", how) for how in ("dropped", "truncated")),
    ],
)
async def test_a_loss_is_noticed_while_the_store_is_open(tmp_path, request, engine, how):
    url = request.getfixturevalue("postgres").new_database() if engine != "sqlite" else None
    home = used_home(tmp_path, url)
    with closing(open_store(home)) as store:
        following = Changes(store)
        await following.sync()
        lose(home, how, url)
        with pytest.raises(StoreLost):
            await following.sync()
        with pytest.raises(StoreLost):
            await store.write(agents.add, "newcomer")


def test_a_damaged_store_is_not_backed_up_and_its_remains_are_kept(tmp_path):
    home = used_home(tmp_path / "home")
    spoil(home, "decisions")
    damaged = (home.state / SQLITE_FILE).read_bytes()
    with closing(open_store(home)) as store, pytest.raises(StoreLost):
        backup.back_up(home, store, tmp_path / "backup.tar.gz")
    assert (start_afresh(home) / SQLITE_FILE).read_bytes() == damaged


@pytest.mark.parametrize("how", ["removed", "replaced"])
def test_a_gateway_whose_file_goes_stops_all_traffic_and_spends_no_more(make_gateway, origin, how):
    shop, gateway = Shop(origin), make_gateway(policy(budget="USD 0.01/day"))
    give_wallet(gateway)
    client, free = gateway.client(), origin.page("/free")
    assert [reason(client.get(shop.url(f"/{n}"))) for n in (1, 2)] == [None, "over_budget"]
    tunnelled = gateway.connect(origin.host, origin.port)
    lose(gateway.home, how)

    assert read_to_end(tunnelled) == b""
    paused = gateway.cli("agents", "pause", "--all", check=False)
    assert (paused.returncode, paused.stdout, "restore" in paused.stderr) == (1, "", True)
    assert gateway.operator.get("/readyz").status_code == 503
    assert reason(gateway.client().get(free.replace("https:", "http:"))) == "store_unavailable"
    assert gateway.api().post("/v1/fetch", json={"url": free}).status_code == 503
    assert (origin.requests("/free"), len(shop.credentials)) == ([], 1)
    assert "already running" in gateway.cli("new-store", check=False).stderr
    assert gateway.stop() == 0
    assert "doorstep new-store" in gateway.output and "Traceback" not in gateway.output

    for log in gateway.home.state.glob(f"{SQLITE_FILE}-*"):  # so young a store is all in there
        log.unlink()
    assert "doorstep new-store" in gateway.cli("serve", *PORTS, check=False).stderr
    gateway.cli("new-store")
    assert gateway.start().operator.get("/readyz").status_code == 200


def test_damaged_pages_end_readiness_and_are_explained(make_gateway):
    gateway = make_gateway()
    spoil(gateway.home, "tokens")
    wait_for(lambda: gateway.operator.get("/readyz").status_code == 503, "/readyz to say so")
    said = [gateway.cli("run", "--", "true", check=False)]
    gateway.stop()
    said.append(gateway.cli("run", "--", "true", check=False))
    for done in said:
        assert done.returncode == 1
        assert "damaged" in done.stderr and "doorstep restore" in done.stderr
        assert "Traceback" not in done.stderr + gateway.output
