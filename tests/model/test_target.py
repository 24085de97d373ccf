import pytest

from gateway.model.outcome import Refusal
from gateway.model.target import Target, as_url, path_readings


@pytest.mark.parametrize(
    ("given", "url", "site"),
    [
        ("HTTPS://WWW.Example.COM.:443", "https://www.example.com/", "example.com"),
        ("http://a.b.co.uk:81/x y?é#frag", "http://a.b.co.uk:81/x%20y?%C3%A9", "b.co.uk"),
        ("https://bücher.test?q", "https://xn--bcher-kva.test/?q", "xn--bcher-kva.test"),
        ("https://me.github.io/", "https://me.github.io/", "me.github.io"),
        ("http://0x7f.1/", "http://127.0.0.1/", "127.0.0.1"),
        ("http://[0:0::1]:8/", "http://[::1]:8/", "::1"),
        ("http://a.test/x\r\nHost: b", "http://a.test/x%0D%0AHost:%20b", "a.test"),
    ],
)
def test_an_address_has_one_spelling(given, url, site):
    target = Target.parse(given)
    assert (target.url, target.site) == (url, site)


@pytest.mark.parametrize(
    ("typed", "url"),
    [
        (" a.test:8443/x ", "https://a.test:8443/x"),
        ("a.test/?next=http://b.test", "https://a.test/?next=http://b.test"),
        ("HTTP://a.test", "http://a.test/"),
        ("2001:DB8::1", "https://[2001:db8::1]/"),
        ("::1/a:b", "https://[::1]/a:b"),
        ("[::1]:8", "https://[::1]:8/"),
        ("cafe:80/a:b", "https://cafe:80/a:b"),
    ],
)
def test_a_bare_host_stands_for_its_https_address(typed, url):
    assert Target.parse(as_url(typed)).url == url


@pytest.mark.parametrize(
    "given",
    [
        "a.test",
        "file:///x",
        "http://",
        "http://u:hunter2@a.test",
        "http://a.test:x",
        "http://a b/",
        "http://1.2.3.256",
        "http://[fe80::1%25lo]/",
        "http://a.test\\@b.test/",
    ],
)
def test_bad_addresses(given):
    with pytest.raises(Refusal) as caught:
        Target.parse(given)
    assert (caught.value.status, "hunter2" in str(caught.value)) == (400, False)


@pytest.mark.parametrize(
    "spelling",
    [
        "/a/../private",
        "//private",
        "/%70rivate",
        "/a/%2e%2E/private",
        "/../private",
        "/a%2f..%2fprivate",
        "/a\\..\\private",
        "/a/..;x/private",
        "/private;v=1",
        "/a//../private",
    ],
)
def test_every_spelling_of_a_path_is_among_its_readings(spelling):
    assert "/private" in path_readings(spelling)


def test_the_logged_address_holds_no_values():
    target = Target.parse("https://a.test/p;jsessionid=S1/q?key=S2&S3&UzQ=&b=S5=x")
    assert target.safe_url == "https://a.test/p;/q?key=&b="
