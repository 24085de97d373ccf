import pytest

from gateway.model.overrides import UNKNOWN, FieldScanner

PART = b"--b\r\nContent-Disposition: form-data; %b\r\n\r\nDELETE\r\n--b--\r\n"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"_method=delete", {"DELETE"}),
        (b"a=1;%5F%4dethod=PUT&b=" + b"2" * 400, {"PUT"}),
        (b"+.method=PUT", {"PUT"}),
        (b"_method=PUT&_method=DELETE", {"PUT", "DELETE"}),
        (b"_method=%44ELETE&" + b"a" * 400, {UNKNOWN}),
        (b"_method[]=DELETE", {UNKNOWN}),
        (PART % b'name="_method"', {"DELETE"}),
        (PART % b"\r\n name=_method", {"DELETE"}),
        (PART % b"name*=utf-8''%5Fmethod", {"DELETE"}),
        (PART % b'name="_method"\r\nX-Pad: 1', {UNKNOWN}),
        (b'{"\\u005fmethod"' + b" " * 500 + b': "delete"}', {"DELETE"}),
        ('{"_method": "PUT"}'.encode("utf-16"), {"PUT"}),
        (b"payment_method=card&_method=&_methods=a&text=%26_method%3DPUT", set()),
        (b'{"payment_method": "card", "html": "<input name=\\"_method\\">"}', set()),
    ],
)
def test_a_field_is_found_however_it_is_spelt_or_cut(body, expected):
    for size in (1, 7, len(body)):
        scanner, starts = FieldScanner(), range(0, len(body), size)
        found = [scanner.feed(body[at : at + size], at + size >= len(body)) for at in starts]
        assert set().union(*found) == expected
