"""Real gateways and loopback sites for the tests."""

import time
from pathlib import Path

ROOT = Path(__file__).absolute().parent.parent.parent
TOOLS = ROOT / ".tools"
SHARED = ROOT.parent / "shared"


def wait_for(condition, what="the condition", seconds=30):
    """Poll until `condition()` is truthy, and return that value."""
    began = time.monotonic()
    while not (value := condition()):
        waited = time.monotonic() - began
        assert waited < seconds, f"timed out waiting for {what}"
        time.sleep(min(0.02 + waited / 10, 0.1))  # each look takes CPU from what is awaited
    return value
