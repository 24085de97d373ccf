"""`doorstep explain`."""

import asyncio
import json
from contextlib import closing
from typing import Annotated, Any

import typer

from gateway.cli.common import AgentOption, HomeOption, JsonOption, StoreOption, locate, plain
from gateway.cli.running import operator_call, sync
from gateway.home import Home
from gateway.instances import running
from gateway.model.outcome import OperatorError

app = typer.Typer()


@app.command()
def explain(
    url: Annotated[str, typer.Argument(metavar="URL")],
    agent: AgentOption = "default",
    method: Annotated[str, typer.Option("--method", "-X", metavar="M")] = "GET",
    offline: Annotated[
        bool, typer.Option("--offline", help="Look up no name and fetch no robots.txt.")
    ] = False,
    as_json: JsonOption = False,
    home: HomeOption = None,
    store: StoreOption = None,
) -> None:
    """Show what each stage would decide for a URL, and by which rule. The request is not sent."""
    if not (method.isascii() and method.isalpha()) or method.upper() == "CONNECT":
        raise OperatorError("--method takes the request's own method, such as GET or POST.")
    found = locate(home)
    question = {"agent": agent, "method": method, "url": url, "offline": offline}
    if instances := running(found):
        sync(found)
        answer = operator_call(found, instances[0], "POST", "/api/explain", question, timeout=120)
    else:
        answer = asyncio.run(_without_a_gateway(found, store, question))
    print(json.dumps(answer, indent=1) if as_json else "\n".join(map(plain, _lines(answer))))


async def _without_a_gateway(
    home: Home, store: str | None, question: dict[str, Any]
) -> dict[str, Any]:
    """The gateway's own stages, wired but never started, so that nothing listens or runs on."""
    from gateway.app import lifecycle
    from gateway.app.wiring import Parts
    from gateway.operations.operator import explain as stages
    from gateway.policy.source import PolicySource
    from gateway.store.opening import open_store

    with closing(open_store(home, store)) as opened:
        g = Parts(home, PolicySource(home), opened)
        await lifecycle.follow_changes(g)
        try:
            return await stages.explain(g.pipeline, g.policy, stages.Question(**question))
        finally:
            g.upstream.reset()


def _lines(answer: dict[str, Any]) -> list[str]:
    lines = [f"{answer['method']} {answer['url']} as {answer['agent']}", ""]
    for step in answer["stages"]:
        verdict = step["verdict"].upper() if step["verdict"] == "refuse" else step["verdict"]
        rule = f"  [{step['rule']}]" if step["rule"] else ""
        lines.append(f"  {step['stage']:<9} {verdict:<7} {step['detail']}{rule}")
        if step["mend"]:
            lines.append(f"{'':20}{step['mend']}")
    if answer["reason"]:
        lines += ["", f"Outcome: {answer['outcome']} ({answer['reason']})."]
    elif any(step["verdict"] == "unknown" for step in answer["stages"]):
        lines += ["", "It would be sent, unless a stage marked unknown refuses it."]
    else:
        lines += ["", "It would be sent."]
    if answer["hint"]:
        lines.append(f"Hint: {answer['hint']}  [{answer['sources']['hint']}]")
    return lines + [f"Warning: {warning}" for warning in answer["warnings"]]
