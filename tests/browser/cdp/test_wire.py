import json
import random
import tracemalloc

import pytest

from gateway.browser.cdp.wire import as_text, from_chromium, has_more_values


def compact(message):
    return json.dumps(message, separators=(",", ":"))


def test_what_a_client_is_sent_costs_memory_by_its_length_and_not_by_its_values():
    text = '{"id":7,"result":{"value":[' + "[]," * 300_000 + '0]},"sessionId":"A1"}'
    tracemalloc.start()
    try:
        relayed = as_text(from_chromium(text) | {"id": 1})
        assert tracemalloc.get_traced_memory()[1] < 3 * len(text)
    finally:
        tracemalloc.stop()
    assert json.loads(relayed) == json.loads(text) | {"id": 1}


@pytest.mark.parametrize(
    "message",
    [
        {"id": 1, "result": {"a": 1, "sessionId": "inner"}},
        {"id": 1, "result": {"text": ',"sessionId":"B"}'}},
        {"id": 1, "result": {"targetInfos": []}, "sessionId": "A"},
        {"id": 1, "error": {"message": "No."}, "sessionId": "A"},
        {"method": "Target.attachedToTarget", "params": {"sessionId": "B"}, "sessionId": "A"},
        {"method": "Browser.downloadProgress", "params": {"guid": "g"}, "sessionId": "A"},
        {"sessionId": "A", "params": {}, "method": "Page.loadEventFired"},
    ],
)
def test_what_the_gateway_looks_into_is_parsed(message):
    assert from_chromium(compact(message)) == message


def test_a_page_cannot_name_another_session_in_an_event():
    event = {"method": "Log.entryAdded", "params": {"a": 1, "sessionId": "B"}, "sessionId": "A"}
    message = from_chromium(compact(event))
    assert message["sessionId"] == "A" and json.loads(as_text(message)) == event


def test_values_are_counted_outside_strings_only():
    dice = random.Random(6)
    for _ in range(500):
        texts = ["".join(dice.choices('\\",[{a', k=dice.randrange(200))) for _ in range(20)]
        assert not has_more_values(json.dumps(texts), 20)
        assert has_more_values(json.dumps(texts), 19)
