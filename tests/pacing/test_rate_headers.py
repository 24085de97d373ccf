import random

import pytest

from gateway.model.message import Headers
from gateway.pacing.rate_headers import LONGEST, quotas, retry_after
from gateway.robots import signals

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        *(("120", 120), (" 1.5 ", 1.5), ("9" * 25, LONGEST), ("9" * 400, LONGEST)),
        ("Fri, 15 Jan 2027 08:02:00 GMT", 120),
        ("Friday, 15-Jan-27 08:02:00 GMT", 120),
        ("Fri Jan 15 08:02:00 2027", 120),
        *((value, None) for value in ("0", "-1", "", "nan", "inf", "1e9", "٣", "Fri, 99 Jan")),
    ],
)
def test_retry_after(value, seconds):
    assert retry_after(Headers({"Retry-After": value}), NOW) == seconds


def test_a_date_is_read_by_the_sites_clock():
    headers = {"Date": "Mon, 01 Jan 2001 00:00:00 GMT"}
    assert retry_after(Headers(headers, **{"Retry-After": "1 Jan 2001 00:00:30 GMT"}), NOW) == 30


@pytest.mark.parametrize(
    ("value", "found"),
    [
        ('"default";r=5;t=30', [(5, 30, None)]),
        ('"default";a=5;w=30', [(5, 30, None)]),
        ('"a,r=1";r=5;t=30;pk=:cj0x:, "day";r=90;t=900', [(5, 30, None), (90, 900, None)]),
        ("limit=100, remaining=5, reset=30", [(5, 30, 100)]),
        ('"default";r=-1;t=30', []),
        ('"default";r=5', []),
    ],
)
def test_the_ratelimit_field(value, found):
    assert quotas(Headers({"RateLimit": value}), NOW) == found


@pytest.mark.parametrize("prefix", ["RateLimit", "X-RateLimit", "x-rate-limit"])
@pytest.mark.parametrize(
    "reset", ["90", f"{NOW + 90}", f"{NOW + 90}000", "1m30s", "2027-01-15T08:01:30Z"]
)
def test_the_separate_fields(prefix, reset):
    values = {"Remaining": "5", "Reset": reset, "Limit": "100, 100;w=60"}
    headers = Headers({f"{prefix}-{name}": value for name, value in values.items()})
    assert quotas(headers, NOW) == [(5, 90, 100)]


@pytest.mark.parametrize("prefix", ["RateLimit", "X-RateLimit"])
@pytest.mark.parametrize("seconds", [86401, 604800, 31 * 86400])
def test_a_long_window_is_in_seconds_too(prefix, seconds):
    headers = Headers({f"{prefix}-Remaining": "0", f"{prefix}-Reset": str(seconds)})
    assert quotas(headers, NOW) == [(0, seconds, None)]


@pytest.mark.parametrize(("age", "found"), [("1", 0), ("86400, 3", 0), ("0", 2), ("soon", 2)])
def test_a_cached_reply_states_no_quota(age, found):
    fields = {"RateLimit": '"a";r=0;t=30', "X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "9"}
    assert len(quotas(Headers(fields, Age=age), NOW)) == found


def test_no_value_breaks_the_parsers():
    rng = random.Random(9309)
    names = ["Retry-After", "Date", "RateLimit", "Link", "License", "Content-Usage"]
    names += [f"X-RateLimit-{part}" for part in ("Remaining", "Reset", "Reset-After", "Limit")]
    pieces = [
        *("0", "7", "9" * 40, "1" * 5000, "1800000050", "0001", "9999", "-", "+", ".", ",", ";"),
        *("=", '"', " ", ":", "T", "Z", "ms", "h", "r=", ";t=", "remaining=", "reset=", "limit="),
        *("Fri, ", "15 Jan ", "2027 ", "08:00:61 ", "GMT", "+9999", "2027-01-15", "nan", "²", "\0"),
        *("\udcff", "<", ">", "https://a.test/", "application/rsl+xml", "ai-use=n"),
    ]
    read = 0
    for _ in range(4000):
        headers = Headers(
            (name, "".join(rng.choices(pieces, k=rng.choice([1, 1, 2, 4, 7]))))
            for name in rng.sample(names, 7)
        )
        wait = retry_after(headers, NOW)
        assert wait is None or 0 < wait <= LONGEST
        for remaining, reset, _ in quotas(headers, NOW):
            read += 1
            assert remaining >= 0 and 0 < reset <= LONGEST
        for value in signals.labels(signals.in_headers(headers)).values():
            assert value.isascii() and value.isprintable()
    assert read > 10
