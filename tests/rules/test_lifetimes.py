import pytest
from werkzeug.http import http_date

from negative_cache_wsgi.rules.headers import ResponseHead
from negative_cache_wsgi.rules.lifetimes import lifetime_of

NOW = 1_800_000_000  # Fri, 15 Jan 2027 08:00:00 GMT
A_MINUTE = {"Cache-Control": "max-age=60"}


def fresh_s(headers, now_ms=NOW * 1000):
    lifetime = lifetime_of(ResponseHead("404 Not Found", list(headers.items())), now_ms)
    return lifetime and lifetime.fresh_ms / 1000


@pytest.mark.parametrize(
    "expires",
    [
        "Fri, 15 Jan 2027 08:01:00 GMT",
        " FRI, 15 jan 2027 08:01:00 gmt",
        "Friday, 15-Jan-27 08:01:00 GMT",
        "Fri Jan 15 08:01:00 2027",
    ],
)
def test_each_of_https_forms_of_a_date_is_read(expires):
    assert fresh_s({"Expires": expires}) == 60


@pytest.mark.parametrize(
    "expires",
    [
        *("", "0", "-1", "never", "2050-08-18T02:01:18Z"),
        "Thu, 18 Aug 2050 02:01:18 UTC",
        "Thu, 18 Aug 2050 02:01:18 AEST",
        "Thu, 18 Aug 50 02:01:18 GMT",
        "Thu 18 Aug 2050 02:01:18 GMT",
        "Thu, 18  Aug  2050 02:01:18 GMT",
        "Thu, 18-Aug-2050 02:01:18 GMT",
        "Thu, 18 Aug 2050 02.01.18 GMT",
        "Thu, 18 Aug 2050 2:01:18 GMT",
        "Thu, 32 Aug 2050 02:01:18 GMT",
        f"Thu, 18 Aug {'9' * 30} 02:01:18 GMT",
        "Thu, 18 Aug 2050 02:01:18 GMT, Thu, 18 Aug 2050 02:01:19 GMT",
    ],
)
def test_a_malformed_expires_is_in_the_past(expires):
    assert fresh_s({"Expires": expires}) == 0


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({**A_MINUTE, "Date": http_date(NOW - 20)}, 40),
        ({**A_MINUTE, "Date": http_date(NOW - 7200)}, 0),
        ({**A_MINUTE, "Date": http_date(NOW - 20), "Age": "30"}, 30),
        ({**A_MINUTE, "Date": http_date(NOW - 20), "Age": "5"}, 40),
        ({**A_MINUTE, "Date": http_date(NOW + 20)}, 60),
        ({**A_MINUTE, "Date": f"Thu, 18 Aug {'9' * 30} 02:01:18 GMT"}, 60),
        ({"Expires": http_date(NOW + 60), "Date": http_date(NOW - 20)}, 60),
        ({"Expires": http_date(NOW - 10), "Date": http_date(NOW - 20)}, 0),
    ],
)
def test_an_old_date_counts_as_age(headers, seconds):
    assert fresh_s(headers) == seconds


def test_a_date_of_this_second_is_no_age():
    assert fresh_s({**A_MINUTE, "Date": http_date(NOW)}, NOW * 1000 + 999) == 60


@pytest.mark.parametrize(
    ("value", "seconds"),
    [("30", 30), ("0", 0), ("off", 0), (f"@{NOW + 45}", 45), (f"@{NOW - 1}", 0), ("600", 60)],
)
def test_x_accel_expires_shortens_a_lifetime(value, seconds):
    assert fresh_s({**A_MINUTE, "X-Accel-Expires": value}) == seconds
    assert fresh_s({"X-Accel-Expires": "600"}) == 600


def test_x_accel_expires_is_not_passed_on():
    stored = ResponseHead("404 Not Found", [("X-Accel-Expires", "600")]).stored_headers()

    assert [name for name, _ in stored] == ["Vary", "Cache-Control"]
