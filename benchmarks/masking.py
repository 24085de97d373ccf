"""The cost of masking: `python -m benchmarks.masking`."""

import json
import random
import string
import time
import timeit

from gateway.secrets.mask import Mask, Stream

rng = random.Random(1)


def word(length):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=length))


def micros(work, number):
    return min(timeit.repeat(work, timer=time.process_time, number=number)) / number * 1e6


mask = Mask([f"sk-{word(48)}", f"eyJ{word(40)}.{word(700)}.{word(340)}"])
stream = Stream(mask)
event = b'data: {"choices": [{"delta": {"content": "hello"}}]}\n\n'
rows = json.dumps([{"id": n, "name": word(12), "text": "some words"} for n in range(2000)])
piece, line = rows.encode()[:65536], "https://shop.example/items/42?page=&sort="
print("An API key and a 1 KB token:")
print(f"{micros(lambda: stream.feed(event), 2000):8.1f} µs  one server-sent event")
print(f"{micros(lambda: stream.feed(piece), 100):8.1f} µs  64 KiB of JSON")
print(f"{micros(lambda: mask.text(line), 2000):8.1f} µs  one address in the decision log")
