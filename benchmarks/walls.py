"""Measure the classifier on a labelled set of saved replies.

    python benchmarks/walls.py ../shared/walls [MORE SETS] [--whole] [--part held-out] [--mistakes]

A set is a folder with `cases.jsonl` and the gzipped bodies that it names. The classifier gets
the status, the headers and the body, and never a file's name or a page's address.
"""

import argparse
import asyncio
import gzip
import hashlib
import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from gateway.model.outcome import Verdict
from gateway.net.codings import decode_html
from gateway.policy.schema.walls import Walls
from gateway.walls.classifier import Classifier, is_html
from gateway.walls.sample import Sample, verdict_on_whole
from gateway.walls.signatures import Head

DEFAULTS = Walls()
_LOOP = asyncio.new_event_loop()  # one for all cases, so that making it is not timed


@dataclass(frozen=True)
class Case:
    file: str
    label: str
    part: str
    head: Head
    packed: bytes
    source: str = ""  # its repository


def load(folder: Path) -> list[Case]:
    cases = []
    for line in (folder / "cases.jsonl").read_text("utf-8").splitlines():
        case = json.loads(line)
        source = case["source"]["repo"]
        part = "tuning" if hashlib.sha256(source.encode()).digest()[0] % 2 else "held-out"
        head = Head(case["status"], {**case["headers"], "content-encoding": "gzip"})
        packed = (folder / case["file"]).read_bytes()
        cases.append(Case(case["file"], case["label"], part, head, packed, source))
    return cases


def as_proxy(classifier: Classifier, case: Case) -> Verdict:
    if not is_html(case.head):
        return classifier.of_head(case.head)
    sample = Sample(classifier, case.head, DEFAULTS.hold_size)
    for piece in (case.packed, b""):
        if sample.wants_more:
            _LOOP.run_until_complete(sample.add(piece))
    return sample.quick_verdict() or sample.verdict()


def as_fetch(classifier: Classifier, case: Case) -> Verdict:
    text = decode_html(gzip.decompress(case.packed), case.head.headers.get("content-type"))
    return verdict_on_whole(classifier, case.head, text)


def rates(pairs: list[tuple[str, str]]) -> dict[str, tuple[int, int]]:
    """Each measure as a count and its total, from pairs of a label and an outcome."""
    walls = [outcome for label, outcome in pairs if label == "wall"]
    others = [outcome for label, outcome in pairs if label != "ok"]
    real = [outcome for label, outcome in pairs if label == "ok"]
    return {
        "Walls labelled wall": (walls.count("wall"), len(walls)),
        "Non-content flagged": (len(others) - others.count("ok"), len(others)),
        "Real pages flagged": (len(real) - real.count("ok"), len(real)),
        "Real pages labelled wall": (real.count("wall"), len(real)),
    }


def confusion(pairs: list[tuple[str, str]]) -> str:
    counts = Counter(pairs)
    names = [name for name, _ in Counter(name for pair in pairs for name in pair).most_common()]
    rows = [["label \\ outcome", *names], ["---"] * (len(names) + 1)]
    rows += [[label, *(str(counts[label, name] or "") for name in names)] for label in names]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def ordinary_page() -> Case:
    """100 KB: 15 of scripts and styles, a menu of 100 links, then an article."""
    chance = random.Random(0)

    def words(count: int) -> str:
        return " ".join(chance.randbytes(chance.randint(1, 4)).hex() for _ in range(count))

    html = f"<title>An article</title><script>{words(1500)}</script><style>{words(1000)}</style>"
    html += "".join(f'<li><a class="item" href="/{n}">{words(2)}</a></li>' for n in range(100))
    html += "<h1>An article</h1>" + "".join(f"<p>{words(80)}</p>" for _ in range(165))
    head = Head(200, {"content-type": "text/html; charset=utf-8", "content-encoding": "gzip"})
    return Case("", "ok", "", head, gzip.compress(html.encode()))


def cpu_ms(work: Callable[[], object], times: int = 3) -> float:
    costs = []
    for _ in range(times):
        began = time.process_time()
        work()
        costs.append((time.process_time() - began) * 1000)
    return statistics.median(costs)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the classifier on saved replies.")
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--whole", action="store_true", help="judge whole pages, as fetch does")
    parser.add_argument("--part", choices=["tuning", "held-out"], help="split by repository")
    parser.add_argument("--mistakes", action="store_true", help="list the cases that differ")
    options = parser.parse_args()
    for folder in options.folders:
        if not (folder / "cases.jsonl").is_file():
            parser.error(f"{folder} has no cases.jsonl")
    classifier, judge = Classifier(), as_fetch if options.whole else as_proxy
    pairs, costs = [], []
    for case in [case for folder in options.folders for case in load(folder)]:
        if options.part not in (None, case.part):
            continue
        verdict = judge(classifier, case)
        pairs.append((case.label, verdict.outcome.value))
        if options.mistakes and verdict.outcome != case.label:
            print(f"{case.file}: {verdict.outcome} ({'; '.join(verdict.evidence)})")
        if case.label == "ok" and 70_000 <= len(gzip.decompress(case.packed)) <= 130_000:
            costs.append(cpu_ms(partial(judge, classifier, case)))
    print(confusion(pairs), end="\n\n")
    for name, (count, total) in rates(pairs).items():
        print(f"{name}: {count} of {total} ({count / max(total, 1):.1%})")
    ordinary = cpu_ms(partial(judge, classifier, ordinary_page()), 200)
    print(f"CPU for a generated 100 KB gzip article: {ordinary:.2f} ms")
    if costs:
        print(
            f"CPU for {len(costs)} real gzip pages of 70 to 130 KB: "
            f"median {statistics.median(costs):.2f} ms, mean {statistics.mean(costs):.2f} ms"
        )


if __name__ == "__main__":
    main()
