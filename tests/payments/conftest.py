from contextlib import closing

import pytest

import gateway.payments.wallet  # noqa: F401 (before eth-account, to keep the recursion limit)
from gateway.store.tables.approvals import approvals
from gateway.store.tables.payments import payment_grants, payments
from tests.harness.gateway import Gateway
from tests.payments.market import Market
from tests.payments.shop import Shop, books, give_wallet, policy


@pytest.fixture(scope="package")
def _payer(tmp_path_factory, site_ca):
    made = Gateway(tmp_path_factory.mktemp("payer"), site_ca)
    made.address = give_wallet(made)
    try:
        yield made.start()
    finally:
        made.stop()


@pytest.fixture
def payer(_payer):
    """A gateway with a wallet, a budget, and an empty ledger and inbox."""
    before = len(_payer.output)
    _payer.write_policy(policy())
    yield _payer
    books(_payer)
    with _payer.transaction() as conn:
        for table in (payment_grants, payments, approvals):
            conn.execute(table.delete())
    assert "Traceback" not in _payer.output[before:], _payer.output[before:]


@pytest.fixture
def shop(origin):
    return Shop(origin)


@pytest.fixture(scope="package")
def market(tmp_path_factory, site_ca):
    with closing(Market(tmp_path_factory.mktemp("market"), site_ca)) as made:
        yield made.open()
