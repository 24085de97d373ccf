"""A process that extracts text, one job at a time, from standard input to standard output.

A message is a line of JSON, then the bytes whose lengths it gives. The kernel enforces the
limits, so they hold inside a parser's native code too.
"""

import ctypes
import gc
import json
import logging
import os
import resource
import signal
import sys
import warnings
from dataclasses import fields
from typing import Any

from gateway.fetch.extract import cutoff
from gateway.fetch.extract.document import Job, Media, Sheet, Unreadable

_PR_SET_PDEATHSIG = 1


def main(memory: int) -> None:
    if sys.platform == "linux":  # elsewhere it ends with its input, or with its job's time
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.nice(5)  # the proxy comes first
    gc.set_threshold(100_000)  # by default, collecting is a third of the work on a large tree
    cutoff.enforced = True
    logging.disable()
    warnings.simplefilter("ignore")
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a library that prints must not corrupt a message

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or numpy takes a thread and a buffer for each core

    from selectolax.lexbor import SelectolaxError

    from gateway.fetch.extract.focus import answer

    if sys.platform == "linux":
        ceiling = resource.getrlimit(resource.RLIMIT_DATA)[1]
        memory = memory if ceiling == resource.RLIM_INFINITY else min(memory, ceiling)
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    while line := sys.stdin.buffer.readline():
        asked = json.loads(line)
        for address, content_type, imports, length in asked["sheets"]:
            body = sys.stdin.buffer.read(length)
            asked["job"]["sheets"][address] = Sheet(content_type, imports, body)
        job = Job(**{**asked["job"], "media": Media(asked["job"]["media"])})
        signal.setitimer(signal.ITIMER_PROF, asked["seconds"])  # unhandled, so it kills
        text = b""
        head: dict[str, Any]
        try:
            document = answer(job, sys.stdin.buffer.read(asked["length"]))
            text = document.text.encode(errors="replace")
            head = {"decoded": sys.getsizeof(document.text)}  # up to four bytes a character
            document.text = document.html = document.whole = ""
            head["document"] = {
                each.name: getattr(document, each.name) for each in fields(document)
            }
        except Unreadable as error:
            head = {"failure": [error.reason, error.detail, error.mend]}
        except (MemoryError, SelectolaxError):  # any HTML parses, given the memory
            os._exit(1)
        except Exception as error:
            detail = f"The body could not be read as {job.media.upper()} ({type(error).__name__})."
            head = {"failure": ["unreadable", detail]}
        signal.setitimer(signal.ITIMER_PROF, 0)
        head["length"] = len(text)
        replies.writelines([json.dumps(head).encode(), b"\n", text])
        replies.flush()


if __name__ == "__main__":
    main(int(sys.argv[1]))
