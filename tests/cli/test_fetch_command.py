import json

from tests.fetch.extract.samples import ARTICLE, WALL


def test_it_prints_every_slice_and_no_escape(gateway, origin):
    gateway.write_policy({"fetch": {"max_slice": 100}})
    url = origin.page("/log", "潮 " * 200 + "\x1b[2J", type="text/plain; charset=utf-8")
    assert gateway.cli("fetch", url.removeprefix("https://")).stdout == "潮 " * 200 + "\\x1b[2J\n"
    assert len(origin.requests()) == 1


def test_it_acts_with_the_token_in_the_environment(gateway, origin):
    env = {"DOORSTEP_URL": gateway.url, "DOORSTEP_TOKEN": gateway.token("shell")}
    done = gateway.cli("fetch", origin.page("/a", ARTICLE), "--json", "--max-chars", 21, env=env)
    assert json.loads(done.stdout)["text"] == "# The moving sandbank"

    done = gateway.cli("fetch", origin.page("/wall", WALL), env=env, check=False)
    assert (done.returncode, done.stdout) == (1, "") and "doorstep: wall" in done.stderr
    assert len(gateway.decisions(agent="shell")) == 2

    done = gateway.cli("fetch", origin.url("/a"), env={**env, "DOORSTEP_TOKEN": ""}, check=False)
    assert done.returncode and "Set both" in done.stderr
