import pytest
from pydantic import TypeAdapter, ValidationError

from gateway.policy.schema.identity import DIRECTORY_PATH, Component, Identity


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("url", " HTTPS://Agents.Example.com:443/ ", "https://agents.example.com"),
        ("url", "agents.example.com", "https://agents.example.com"),
        ("url", f"https://a.example:8443{DIRECTORY_PATH}", "https://a.example:8443"),
        ("url", "https://bücher.example", "https://xn--bcher-kva.example"),
        ("name", "Example-Agent2 ", "Example-Agent2"),
        ("contact", "https://example.com", "https://example.com"),
        ("contact", "https://example.com/agent#faq", "https://example.com/agent#faq"),
        ("contact", "example.com/a_(é)\\", "https://example.com/a_%28%C3%A9%29%5C"),
        ("contact", "ops@example.com", "ops@example.com"),
        ("contact", "mailto:ops@example.com", "mailto:ops@example.com"),
    ],
)
def test_values_are_read_as_people_type_them(key, typed, meant):
    assert getattr(Identity(**{key: typed}), key) == meant


@pytest.mark.parametrize(
    ("key", "typed", "says"),
    [
        ("url", "http://agents.example.com", "only HTTPS"),
        ("url", "https://example.com/bot", "no path"),
        ("url", 'https://example.com", x="y', "not a valid host"),
        ("url", "https://me:word@example.com", "credentials"),
        ("name", "Bot\r\nX-Admin: 1", "one word"),
        ("name", "Example Agent", "one word"),
        ("name", "Bøt", "one word"),
        ("contact", "https://example.com/\r\nX-Admin: 1", "one web or e-mail"),
        ("contact", "https://example.com) Googlebot (", "one web or e-mail"),
        ("contact", "https://example.com/" + "a" * 300, "at most 256"),
        ("signature_lifetime", "100ms", "one second"),
    ],
)
def test_values_that_would_not_stay_text_in_a_header_are_refused(key, typed, says):
    with pytest.raises(ValidationError, match=says):
        Identity(**{key: typed})


@pytest.mark.parametrize("name", ["@status", 'a" "b', "Signature", "content-length", ""])
def test_a_component_that_cannot_be_covered_is_refused(name):
    with pytest.raises(ValidationError):
        TypeAdapter(Component).validate_python(name)
