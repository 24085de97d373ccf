import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.robots.patterns import Pattern, canonical_path


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        # The examples of RFC 9309 §2.2.2 and §2.2.3.
        ("/foo/bar?baz=quz", "/foo/bar?baz=quz", True),
        ("/foo/bar/ツ", "/foo/bar/%E3%83%84", True),
        ("/foo/bar/%62%61%7A", "/foo/bar/baz", True),
        ("/path/file-with-a-%2A.html", "/path/file-with-a-*.html", True),
        ("/path/foo-%24", "/path/foo-$", True),
        ("/a%2A", "/ab", False),
        ("/a$b", "/a$b", True),
        ("/a%2fb", "/a%2Fb", True),
        ("/a%2fb", "/a/b", False),
        ("/a%2Fb", "/a%252Fb", False),
        ("/caf\ufffd", "/caf%E9", True),
        ("/caf\ufffd", "/caf\udce9", True),
    ],
)
def test_escapes(pattern, path, matches):
    assert Pattern(pattern).matches(canonical_path(path)) is matches


@given(st.text("ab*", max_size=6), st.sampled_from(["", "$"]), st.text("ab", max_size=6))
def test_wildcards_mean_what_a_regular_expression_would(pattern, end, path):
    expected = re.match(pattern.replace("*", ".*") + end, path)
    assert Pattern(pattern + end).matches(path) is bool(expected)
