import json
import time
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from gateway.cli.holds import app
from gateway.model.outcome import OperatorError
from gateway.pacing.holds import Hold, save_holds


@pytest.fixture
def holds(world):
    now = time.time()
    site = Hold("site", "a.test", "", "a.test", "status_429", "default", 1, now, now + 7200)
    api = replace(site, scope="api", place="api.a.test", credential="abc", reason="quota")
    with world.store.transaction() as conn:
        save_holds(conn, [site, api, replace(site, place="::1", site="::1")])

    def run(*args):
        args = [*args, "--home", str(world.home.root)]
        return CliRunner().invoke(app, args, catch_exceptions=False).stdout

    return run


def test_the_list_says_what_is_held_and_why(holds):
    [line] = [line for line in holds("list").splitlines() if line.startswith("api.a.test")]
    assert "API calls with credential abc" in line
    assert "the quota is used up" in line
    listed = {row["place"]: row for row in json.loads(holds("list", "--json"))}
    assert listed["a.test"]["reason"] == "status_429"
    assert 7000 < listed["a.test"]["seconds_left"] <= 7200


@pytest.mark.parametrize(
    ("args", "left"),
    [
        ([], set()),
        (["--all"], set()),
        (["A.test."], {"::1"}),
        (["https://www.a.test:8443/x"], {"::1", "api.a.test"}),
        (["a.test", "--scope", "site"], {"::1", "api.a.test"}),
        (["api.a.test", "--scope", "api", "--credential", "abc"], {"::1", "a.test"}),
        (["api.a.test", "--scope", "api"], {"::1", "a.test", "api.a.test"}),
        (["::1"], {"a.test", "api.a.test"}),
        (["b.test"], {"::1", "a.test", "api.a.test"}),
    ],
)
def test_clearing(holds, args, left):
    holds("clear", *args)
    assert {line.split()[0] for line in holds("list").splitlines()[1:]} == left


@pytest.mark.parametrize(
    "args", [[""], ["two words"], ["a.test", "--all"], ["--scope", "site"], ["--credential", "abc"]]
)
def test_a_bad_name_lifts_nothing(holds, args):
    with pytest.raises(OperatorError):
        holds("clear", *args)
    assert len(holds("list").splitlines()) == 4
