"""The chain by itself, with stages that only say what they are asked."""

import asyncio
import re

import pytest

from gateway.model.body import nothing
from gateway.model.call import Call, Door
from gateway.model.caller import Caller
from gateway.model.message import Headers, Reply, Request
from gateway.model.outcome import Outcome, Refusal
from gateway.model.target import Target
from gateway.pipeline.open_calls import OpenCalls
from gateway.pipeline.runner import Pipeline
from gateway.pipeline.stage import Stage
from tests.harness import ROOT

DENIED = Refusal(Outcome.DENIED, "policy", "No.")


def new_call(url="https://a.test/", method="GET", **headers):
    request = Request.of(method, Target.parse(url), Headers(headers))
    return Call(Caller("default"), Door.PROXY, request)


class Rig:
    """A pipeline of named steps. A step passes the call on unless its script says otherwise."""

    def __init__(self, **scripts):
        self.log, self.results, self.open_calls = [], [], OpenCalls()
        stages = [Step(name, script, self.log) for name, script in scripts.items()]
        self.pipeline = Pipeline(stages, [lambda _, r: self.results.append(r)], self.open_calls)

    async def run(self, call=None):
        async with self.pipeline.open(call or new_call()) as reply:
            return reply


class Step(Stage):
    def __init__(self, name, script, log):
        self.name, self.script, self.log = name, script, log

    async def handle(self, call, rest):
        self.log.append(self.name)
        reply = await (self.script or rest)(call)
        self.log.append(f"/{self.name}")
        return reply

    async def explain(self, call, explanation):
        if self.script is refuse:
            explanation.refuse(self.name, DENIED, None)
        else:
            explanation.say(self.name, "pass", "")

    def finish(self, call, result):
        self.log.append(f"{self.name} heard {result.verdict.outcome}")


async def answer(_call):
    return Reply(200, "OK", Headers(), nothing)


async def refuse(_call):
    raise DENIED


async def test_a_call_goes_down_the_list_and_its_reply_comes_back_up():
    rig = Rig(a=None, b=answer, c=refuse)
    assert (await rig.run()).status == 200
    assert rig.log == ["a", "b", "/b", "/a", "a heard ok", "b heard ok", "c heard ok"]
    assert [result.complete for result in rig.results] == [True] and not rig.open_calls


async def test_a_refusal_stops_the_call_and_is_recorded_once():
    rig = Rig(a=refuse, b=answer)
    with pytest.raises(Refusal) as refused:
        await rig.run()
    assert rig.log == ["a", "a heard denied", "b heard denied"]
    assert [result.refusal for result in rig.results] == [refused.value]


@pytest.mark.parametrize("script", [lambda _: 1 / 0, None], ids=["a fault", "no answer"])
async def test_nothing_fails_open(script):
    rig = Rig(a=script)
    with pytest.raises(Refusal) as refused:
        await rig.run()
    assert (refused.value.reason, refused.value.status) == ("internal_error", 503)
    assert "division" not in str(refused.value) and len(rig.results) == 1


async def test_a_reply_is_closed_and_counts_as_undelivered_when_the_client_leaves():
    rig, call, closed = Rig(a=answer), new_call(), []
    with pytest.raises(ConnectionResetError):
        async with rig.pipeline.open(call) as reply:
            reply.closers.append(lambda: closed.append(call.decision.failed))
            raise ConnectionResetError
    assert closed == [True] and not rig.results[0].complete


async def test_a_recorder_that_fails_keeps_the_record_from_no_other():
    heard = []
    recorders = [lambda *_: 1 / 0, lambda call, _: heard.append(call.id)]
    async with Pipeline([Step("a", answer, [])], recorders, OpenCalls()).open(call := new_call()):
        assert heard == []
    assert heard == [call.id]


@pytest.fixture
async def waiting():
    """A call that waits in its second stage until `rig.go` is set."""
    arrived = asyncio.Event()

    async def wait(call):
        arrived.set()
        await rig.go.wait()
        return await answer(call)

    rig = Rig(a=None, b=wait)
    rig.go, rig.task = asyncio.Event(), asyncio.create_task(rig.run())
    await arrived.wait()
    [rig.entry] = rig.open_calls
    return rig


async def test_a_restarted_call_meets_every_stage_again_and_is_recorded_once(waiting):
    waiting.entry.restart()
    waiting.go.set()
    assert (await waiting.task).status == 200
    assert waiting.log[:4] == ["a", "b", "a", "b"] and len(waiting.results) == 1


async def test_a_call_that_is_cut_ends_in_that_refusal(waiting):
    waiting.entry.cut(DENIED)
    with pytest.raises(Refusal, match=r"^No\.$"):
        await waiting.task
    assert [result.verdict.reason for result in waiting.results] == ["policy"]


async def test_a_restart_does_not_swallow_the_clients_leaving(waiting):
    waiting.entry.restart()
    waiting.task.cancel()
    await asyncio.wait([waiting.task])
    assert waiting.task.cancelled() and waiting.results[0].verdict.reason == "client_left"


@pytest.mark.parametrize(("whole", "asked"), [(True, "abc"), (False, "ab")])
async def test_explain_walks_the_same_list_and_runs_nothing(whole, asked):
    rig = Rig(a=None, b=refuse, c=answer)
    said = await rig.pipeline.explain(new_call(), whole=whole)
    assert "".join(step.stage for step in said.steps) == asked and said.refusal is DENIED
    assert rig.log == rig.results == []


def test_a_request_cannot_be_changed():
    call = new_call(Accept="text/html")
    with pytest.raises(TypeError):
        call.headers["Accept"] = "*/*"
    with pytest.raises(AttributeError):
        call.request.method = "DELETE"
    other = call.with_headers(Headers(Accept="*/*"))
    assert (call.headers["Accept"], other.headers["Accept"]) == ("text/html", "*/*")
    assert (other.id, other.decision) == (call.id, call.decision)


def test_only_the_recorders_read_a_trace():
    sources = (ROOT / "gateway").rglob("*.py")
    reads = re.compile(r"trace\.(read_|_)")
    assert {path.parent.name for path in sources if reads.search(path.read_text())} == {"observe"}
