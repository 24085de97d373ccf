from gateway.store.database import upsert
from gateway.store.tables.pacing import places


def test_an_upsert_changes_only_the_columns_that_it_names(store):
    row = {"site": "a.test", "lane": "pages", "replica": "one", "held": {"a": 1}, "expires": 1}

    def after(given, **changes):
        with store.transaction() as conn:
            upsert(conn, places, row | given, **changes)
            found = conn.execute(places.select()).one()
        return found.held, found.waiter, found.expires

    assert after({"waiter": "b"}) == ({"a": 1}, "b", 1)
    assert after({"held": {"a": 2}, "expires": 2}) == ({"a": 2}, "b", 2)
    assert after({"waiter": None}) == ({"a": 1}, None, 1)
    assert after({"waiter": "c"}, expires=places.c.expires + 5) == ({"a": 1}, None, 6)
