"""CDP messages as text. Parsed JSON can take twenty times its size, and holds up the event loop.

So a client's command is parsed only if it has few enough values, and Chromium's answers and events
for a client are not parsed at all unless the relay has to look inside.
"""

import json
import math
import re
from typing import Any

from gateway.browser.cdp.filter import CommandRefused

Message = dict[str, Any]
_MAX_DEPTH = 280  # Chromium's parser has a limit, past which it answers with no `id`
# Chromium writes members in this order. Whatever does not match is parsed.
_HEAD = re.compile(
    r'\{(?:"id":(?P<id>\d+)(?=,"result":(?!\{"targetInfos"))'
    r'|"method":"(?!Target\.|Browser\.)(?P<method>[\w.]+)"(?=,"params":)),'
)
_TAIL = re.compile(r',"sessionId":"(\w+)"\}')
UNREAD = "unread"  # holds the text of `"result":…` or `"params":…`


def from_chromium(text: str) -> Message:
    """A message with no CDP session, which is the gateway's own, is always parsed."""
    head = _HEAD.match(text)
    if head and (tail := _TAIL.fullmatch(text, max(text.rfind(",", -100), 0))):
        name = {"id": int(head["id"])} if head["id"] else {"method": head["method"]}
        return {**name, "sessionId": tail[1], UNREAD: text[head.end() : tail.start()]}
    message: Message = json.loads(text)
    return message


def as_text(message: Message) -> str:
    known = {name: value for name, value in message.items() if name != UNREAD}
    text = json.dumps(known, separators=(",", ":"))
    return f"{text[:-1]},{message[UNREAD]}}}" if UNREAD in message else text


def parsed(message: Message) -> Message:
    """With nothing left unread."""
    whole: Message = json.loads(as_text(message)) if UNREAD in message else message
    return whole


def has_more_values(text: str, limit: int) -> bool:
    """Whether JSON has more than about `limit` values, found without building them."""
    if _marks(text) <= limit:
        return False
    bare = text.replace("\\\\", "").replace('\\"', "")  # so that each quote starts or ends a string
    return bare.count('"') > 4 * limit or _marks("".join(bare.split('"')[::2])) > limit


def _marks(text: str) -> int:
    return sum(map(text.count, ",[{"))


def parse(text: str) -> tuple[int, str, Any, Any]:
    """A command's id, CDP session, method and parameters.

    Chromium is sent these again as new JSON, so that the two parsers cannot read one text two ways.
    """
    try:
        command = json.loads(text, parse_constant=_finite, parse_float=_finite)
    except (ValueError, RecursionError):
        raise CommandRefused("a command must be JSON") from None
    if not isinstance(command, dict) or type(command.get("id")) is not int:
        raise CommandRefused("a command must be an object with an integer `id`")
    session, params = command.get("sessionId") or "", command.get("params")
    if not isinstance(session, str):
        raise CommandRefused("`sessionId` must be a string")
    return command["id"], session, command.get("method"), {} if params is None else params


def check_depth(params: Message) -> None:
    level: list[Any] = [params]
    for _ in range(_MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
        if not level:
            return
    raise CommandRefused(f"`params` is nested more than {_MAX_DEPTH} deep")


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number
