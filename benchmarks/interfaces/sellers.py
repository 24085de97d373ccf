"""An MCP tool and an A2A agent that ask for x402 in their messages, and settle nothing."""

import uuid

from aiohttp import web

from tests.payments.shop import terms

GOODS = "The goods"
_PRICE = {"x402Version": 2, "accepts": [terms()]}
_RECEIPT = {"success": True, "transaction": "0xfeed"}


async def tool(request: web.Request) -> web.Response:
    asked = await request.json()
    if "x402/payment" not in asked["params"].get("_meta", {}):
        return _answer(asked, {"isError": True, "structuredContent": _PRICE})
    content = [{"type": "text", "text": GOODS}]
    return _answer(asked, {"content": content, "_meta": {"x402/payment-response": _RECEIPT}})


async def agent(request: web.Request) -> web.Response:
    asked = await request.json()
    message = asked["params"]["message"]
    if "x402.payment.payload" in message.get("metadata", {}):
        state, text, stated = "COMPLETED", GOODS, {"status": "payment-completed"}
        stated |= {"receipts": [_RECEIPT]}
    else:
        state, text, stated = "INPUT_REQUIRED", "Pay", {"status": "payment-required"}
        stated |= {"required": _PRICE}
    said = {"messageId": uuid.uuid4().hex, "role": "ROLE_AGENT", "parts": [{"text": text}]}
    said["metadata"] = {f"x402.payment.{name}": value for name, value in stated.items()}
    name = message.get("taskId") or uuid.uuid4().hex
    status = {"state": f"TASK_STATE_{state}", "message": said}
    return _answer(asked, {"task": {"id": name, "contextId": name, "status": status}})


def _answer(asked: dict, result: dict) -> web.Response:
    return web.json_response({"jsonrpc": "2.0", "id": asked["id"], "result": result})
