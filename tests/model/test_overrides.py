import pytest
from multidict import CIMultiDict

from gateway.model.overrides import UNKNOWN, FieldScanner

PART = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\nDELETE\r\n--b--\r\n"


CASES = {
    "application/x-www-form-urlencoded": [
        (b"_method=delete", {"DELETE"}),
        (b"a=1;%5F%4dethod=PUT&b=" + b"2" * 400, {"PUT"}),
        (b"+.method=PUT", {"PUT"}),
        (b"_method=PUT&_method=DELETE", {"PUT", "DELETE"}),
        (b"%5B_method%5D=PUT&_method]=DELETE", {"PUT", "DELETE"}),
        (b"X-HTTP-Method-Override=PUT", {"PUT"}),
        (b"_method=%44ELETE&" + b"a" * 400, {UNKNOWN}),
        (b"_method[]=DELETE", {UNKNOWN}),
        (b"payment_method=card&_method=&_methods=a&a[_method]=b&text=%26_method%3DPUT", set()),
    ],
    "multipart/form-data; boundary=b": [
        (PART % b'name="_method"', {"DELETE"}),
        (PART % b"name='_method'", {"DELETE"}),
        (PART % (b"\r\n " * 300 + b"name=_method"), {"DELETE"}),
        (PART % b"name*=utf-8''%5Fmethod", {"DELETE"}),
        (PART % b"\r\nContent-ID: _method", {"DELETE"}),
        (PART % b'name="_method"\r\nPOST--x: 1', {UNKNOWN}),
        (PART % b'name="_method"\r\n \r\nPOST\r\n--x: 1', {UNKNOWN}),
        (PART % b'name="_methodology"' + b'<input name="_method"> ?a&_method=PUT&', set()),
    ],
    "application/json": [
        (b'{"\\u005fmethod"' + b" " * 500 + b': "delete"}', {"DELETE"}),
        ('{"_method": "PUT"}'.encode("utf-16"), {"PUT"}),
        (b'{"payment_method": "card", "text": "see /posts?a=1&_method=DELETE&b=2"}', set()),
    ],
}


@pytest.mark.parametrize(
    ("kind", "body", "expected"), [(kind, *case) for kind in CASES for case in CASES[kind]]
)
def test_a_field_is_found_however_it_is_spelt_or_cut(kind, body, expected):
    for size in (1, 7, len(body)):
        scanner = FieldScanner.of(CIMultiDict({"Content-Type": kind}))
        starts = range(0, len(body), size)
        found = [scanner.feed(body[at : at + size], at + size >= len(body)) for at in starts]
        assert set().union(*found) == expected
