"""Train the classifier's model, and write `gateway/walls/data/model.json`.

    pip install lightgbm scikit-learn
    python -m benchmarks.train_walls SET...

Each SET is a folder as for benchmarks/walls.py. The shipped model was trained on the pages in
walls_pages.csv but for sets D and G, the two development sets and the tests' own. The counts that
this prints are of pages judged by a model that saw nothing of their repository.
"""

import gzip
import json
import random
import re
import sys
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from html import escape
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import lightgbm
from sklearn.feature_extraction import DictVectorizer
from sklearn.linear_model import LogisticRegression

from benchmarks.train_chances import branch
from benchmarks.walls import load
from gateway.net.codings import decode_html
from gateway.walls.classifier import is_html
from gateway.walls.features import PageFeatures
from gateway.walls.guesses import KINDS
from gateway.walls.measures import Measures, measure
from gateway.walls.model import MODEL, Scorer
from gateway.walls.page import CONTROL, H1, read_page
from gateway.walls.phrases import Phrasebook
from gateway.walls.thresholds import Chars
from tests.walls import test_frames, test_rules, test_stand_ins

FOLDS = 6
FEWEST_SOURCES = {"headlines": 3, "opening": 4, "closing": 5, "names": 10}  # that have a word
LIGHTEST = 0.5  # a word that weighs less is dropped
OF_NOTICES = [
    *("apology", "retry", "support", "barred", "lapsed", "failure", "courtesy", "access", "test"),
    *("step", "doubt", "visitor", "absent", "missing", "blocked", "challenge"),
]
SPARE_MESSAGE = re.compile("error|not found|javascript|browser|cookie|log ?in|sign", re.IGNORECASE)
SETTINGS = {
    "objective": "binary",
    "num_leaves": 12,
    "learning_rate": 0.08,
    "extra_trees": True,
    "max_bin": 31,
    "min_data_in_leaf": 8,
    "feature_fraction": 0.3,
    "num_threads": 1,
    "force_col_wise": True,
    "verbose": -1,
}


class Example(NamedTuple):
    measures: Measures
    label: str
    source: str
    weight: float = 1  # that of a real page

    @property
    def fold(self) -> int:
        return zlib.crc32(self.source.encode()) % FOLDS


def stripped(features: PageFeatures, chance: random.Random) -> str:
    """A page's heading and a few lines, with no site around them.

    Few crawled pages are both bare and content, but many that agents ask for are.
    """
    own = [b for b, _, _ in features.lines if b.size and not b.place & CONTROL]
    start = next((n for n, block in enumerate(own) if block.place & H1), 0)
    tags = ("h1" if block.place & H1 else "p" for block in own[start:])
    lines = [f"<{t}>{escape(b.text[:300])}</{t}>" for t, b in zip(tags, own[start:], strict=True)]
    title = f"<title>{escape(features.page.title)}</title>" * (chance.random() < 0.7)
    return title + "".join(lines[: chance.choice((1, 2, 2, 3, 4))])


def misleading(features: PageFeatures, chance: random.Random) -> str:
    """One line of an article that has a notice's words, such as "sorry", as a page by itself."""
    lines = [
        line.block.text
        for line in features.lines
        if not line.block.place
        and Chars.BUTTON // 2 < line.block.size < Chars.SHORT_NOTICE
        and any(map(line.hints, OF_NOTICES))
        and all(phrase.kind != "says" for phrase, _, _ in line.found)
        and not SPARE_MESSAGE.search(line.block.text)
    ]
    if not lines or features.narrative <= Chars.INTRODUCTION:
        return ""
    title = features.page.title[: chance.choice((0, 15, 15, 80, 80))]
    return f"<title>{escape(title)}</title><p>{escape(chance.choice(lines))}</p>"


def measured(html: str) -> Measures:
    return measure(PageFeatures(read_page(html)))


def reworded(html: str, chance: random.Random) -> Measures:
    """The page as if half of the lists lacked its wording, since they were written from it."""
    find, known = Phrasebook.find, defaultdict(lambda: chance.random() < 0.5)

    def find_some(book, text):
        return [one for one in find(book, text) if one[0].kind == "hints" or known[one[0].topic]]

    with patch.object(Phrasebook, "find", find_some):
        return measured(html)


def examples(folders: list[Path]) -> Iterator[Example]:
    chance = random.Random(0)
    for case in (case for folder in folders for case in load(folder) if is_html(case.head)):
        html = decode_html(gzip.decompress(case.packed), case.head.headers["content-type"])
        features = PageFeatures(read_page(html))
        yield Example(measure(features), case.label, case.source)
        if case.label != "ok":
            yield Example(reworded(html, chance), case.label, case.source, 0.5)
            continue
        if features.own and chance.random() < 0.4:
            yield Example(measured(stripped(features, chance)), "ok", case.source, 0.3)
        if line := misleading(features, chance):
            yield Example(measured(line), "ok", case.source, 0.5)


def written_examples() -> Iterator[Example]:
    """The tests' own pages, which stand on each side of the lines that the rules draw."""
    for module in (test_rules, test_frames, test_stand_ins):
        for label, pages in (*module.NOT_CONTENT.items(), ("ok", module.CONTENT)):
            for n, html in enumerate(pages.values() if isinstance(pages, dict) else pages):
                yield Example(measured(html), label, f"written {n % FOLDS}", 3)


def weigh(pages: list[Example], labels: set[str], place: str) -> dict[str, float]:
    """Each word's weight, by logistic regression."""
    sources = defaultdict(set)
    for page in pages:
        for word in page.measures.words[place]:
            sources[word].add(page.source)
    common = {word for word in sources if len(sources[word]) >= FEWEST_SOURCES[place]}
    bags = [page.measures.words[place] for page in pages]
    table = DictVectorizer()
    rows = table.fit_transform([dict.fromkeys(b & common, max(len(b), 1) ** -0.5) for b in bags])
    line = LogisticRegression(C=5, max_iter=300).fit(rows, [p.label in labels for p in pages])
    pairs = zip(table.feature_names_, line.coef_[0].tolist(), strict=True)
    return {word: round(weight, 1) for word, weight in pairs if abs(weight) >= LIGHTEST}


def named(tree: Any, names: list[str]) -> Any:
    if not isinstance(tree, list):
        return tree
    return [names[tree[0]], tree[1], named(tree[2], names), named(tree[3], names)]


def train(pages: list[Example], labels: set[str], trees: int) -> tuple[Scorer, list[float]]:
    """The scorer for `labels`, and each page's odds by trees from the other folds."""

    def weights(some: list[Example]) -> dict[str, dict[str, float]]:
        return {place: weigh(some, labels, place) for place in FEWEST_SOURCES}

    # A page is described by what other sources say of its words, as a new page will be.
    apart = [Scorer(weights([p for p in pages if p.fold != fold]), []) for fold in range(FOLDS)]
    numbers = [apart[page.fold].numbers(page.measures) for page in pages]
    table = DictVectorizer(sparse=False)
    rows, names = table.fit_transform(numbers), table.feature_names_
    settings = SETTINGS | {"monotone_constraints": [int(name in FEWEST_SOURCES) for name in names]}

    def grow(without: int | None) -> list:
        kept = [n for n, page in enumerate(pages) if page.fold != without]
        label, weight = [pages[n].label in labels for n in kept], [pages[n].weight for n in kept]
        grown = lightgbm.train(settings, lightgbm.Dataset(rows[kept], label, weight=weight), trees)
        return [named(branch(t["tree_structure"]), names) for t in grown.dump_model()["tree_info"]]

    apart = [scorer._replace(trees=grow(fold)) for fold, scorer in enumerate(apart)]
    odds = [apart[page.fold].odds(page.measures) for page in pages]
    return Scorer(weights(pages), grow(None)), odds


if __name__ == "__main__":
    pages = [*examples([Path(folder) for folder in sys.argv[1:]]), *written_examples()]
    others = [page for page in pages if page.label != "ok"]
    model = {"any": train(pages, {page.label for page in others}, 250)}
    model |= {kind.value: train(others, {kind.value}, 40) for kind in KINDS}
    for name, (_, odds) in model.items():
        pairs = zip(pages if name == "any" else others, odds, strict=True)
        print(name, dict(Counter(page.label for page, n in pairs if n > 0 and page.weight == 1)))
    scorers = {name: scorer for name, (scorer, _) in model.items()}
    MODEL.write_text(json.dumps(scorers, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8")
