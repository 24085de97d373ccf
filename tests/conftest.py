import gc
import shutil
import signal
from contextlib import ExitStack, closing, contextmanager

import pytest

from gateway.home import Home
from gateway.store.opening import open_store
from tests.harness import ROOT
from tests.harness.gateway import Gateway
from tests.harness.origin import Origin, RawOrigin, SiteCA
from tests.harness.postgres import Postgres
from tests.harness.world import World


def pytest_configure():
    gc.set_threshold(30_000)  # as the gateway does; by default, imports alone cause thousands
    # A suite started in the background ignores SIGINT, and so would every command that it tests.
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


class _Folder(pytest.Package):
    """Gives a folder with no `__init__.py` its own "package" scope, which is else the session."""

    def setup(self):
        pass


def pytest_collect_directory(path, parent):
    # An idle gateway takes over 1% of a core, so a folder's own should end with its tests.
    if path.parent == ROOT / "tests" and (path / "conftest.py").exists():
        return _Folder.from_parent(parent, path=path)
    return None


def pytest_collection_modifyitems(items):
    # The longest test would otherwise begin near the end, and finish alone.
    items.sort(key=lambda item: item.path.name != "test_packaging.py")


def pytest_collection_finish():
    gc.freeze()  # or each worker's collections would walk every test and library again


@pytest.fixture(scope="session")
def site_ca(tmp_path_factory):
    return SiteCA(tmp_path_factory.mktemp("site-ca"))


@pytest.fixture
def origin(site_ca):
    """A site under a host name of its own."""
    with closing(Origin(site_ca)) as site:
        yield site


@pytest.fixture
def raw_origin(site_ca):
    """Makes sites that answer with `script(sock, head)`."""
    with ExitStack() as stack:
        yield lambda script, tls=True: stack.enter_context(
            closing(RawOrigin(script, site_ca.context() if tls else None))
        )


@contextmanager
def _gateways(tmp_path_factory, site_ca):
    def make(policy="", *, home=None, start=True, **options):
        made = Gateway(home or tmp_path_factory.mktemp("home"), site_ca, policy, **options)
        stack.callback(made.stop)
        return made.start() if start else made

    with ExitStack() as stack:
        yield make


@pytest.fixture
def make_gateway(tmp_path_factory, site_ca):
    """Makes gateways that stop with the test. Each costs over a second."""
    with _gateways(tmp_path_factory, site_ca) as make:
        yield make


@pytest.fixture(scope="module")
def make_module_gateway(tmp_path_factory, site_ca):
    """The same, for gateways that a module's tests share."""
    with _gateways(tmp_path_factory, site_ca) as make:
        yield make


@pytest.fixture(scope="session")
def _shared_gateway(tmp_path_factory, site_ca):
    with _gateways(tmp_path_factory, site_ca) as make:
        yield make()


@pytest.fixture
def gateway(_shared_gateway):
    """A gateway that many tests share. What `write_policy(policy)` sets is undone afterwards."""
    before = len(_shared_gateway.output)
    yield _shared_gateway
    written = _shared_gateway.home.policies / "50-test.yaml"
    if written.exists():
        written.unlink()
        _shared_gateway.sync()
    assert "Traceback" not in _shared_gateway.output[before:]


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def store(request, tmp_path):
    """An empty store, on each engine in turn."""
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    with closing(open_store(Home(tmp_path / "home").prepare(), url)) as opened:
        yield opened


@pytest.fixture(scope="session")
def _blank_home(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("blank")).prepare()
    open_store(home).close()
    return home


@pytest.fixture
def world(tmp_path, _blank_home, caplog):
    home = Home(shutil.copytree(_blank_home.root, tmp_path / "world"))
    with closing(open_store(home)) as store:
        yield World(home, store)
    assert not [record for record in caplog.get_records("call") if record.levelname == "ERROR"]
