"""The expected times are those of Java 17's SimpleDateFormat, strict and in UTC."""

from datetime import UTC, datetime

import pytest

from optclass import InvalidInputError


@pytest.fixture
def seconds(read):
    header = '@relation r\n@attribute d date "{}"\n@attribute c {{p}}\n@data\n"{}",p\n'
    return lambda pattern, text: read(header.format(pattern, text))[0]["d"][0]


@pytest.mark.parametrize(
    "pattern, text, time",
    [
        ("yy-MM-dd", "2003-03-01", "2003-03-01"),
        ("yyyyMMddHHmm", "202003011230", "2020-03-01T12:30"),
        ("ss.S", "01.5", "1970-01-01T00:00:01.005"),
        ("ss.SSS", "01.500", "1970-01-01T00:00:01.500"),
        ("hh:mm", "12:30", "1970-01-01T00:30"),
        ("h 'o''clock' a", "3 o'clock PM", "1970-01-01T15:00"),
        ("kk", "24", "1970-01-01"),
        ("EEE, d MMM yyyy", "Wed, 4 july 2001", "2001-07-04"),
        ("yyyy D", "2001 200", "2001-07-19"),
        ("HH z", "03 PST", "1970-01-01T11:00"),
        ("HH z", "03 CEST", "1970-01-01T01:00"),
        ("HH z", "03 GMT+1:30", "1970-01-01T01:30"),
        ("HH Z", "03 -0800", "1970-01-01T11:00"),
        ("HHXXX", "06+05:30", "1970-01-01T00:30"),
    ],
)
def test_a_date_is_read_as_weka_reads_it(seconds, pattern, text, time):
    assert seconds(pattern, text) == datetime.fromisoformat(time).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("years", [-79, 0, 19])
def test_a_year_of_two_digits_lies_at_most_80_years_back_and_20_ahead(seconds, years):
    year = datetime.now(UTC).year + years
    assert seconds("yyMMdd", f"{year % 100:02}0601") == datetime(year, 6, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "pattern, text, message",
    [
        ("yyyy ww", "2001 12", "Line 2: the date field 'ww' is not supported"),
        ("HH z", "03 IST", "Line 5: .*'IST' is unknown or ambiguous"),
        ("ss.SSSSSS", "01.500000", "out of range"),
        ("yyyy-MM-dd", "55-03-01", "before the Gregorian"),
        ("yyyy-MM-dd", "2001-02-30", "'2001-02-30'"),
        ("yyyy-MM-dd", "2001-02-03 04:05", "does not fit"),
        ("EEE d MMM yyyy", "Thu 4 Jul 2001", "contradict"),
    ],
)
def test_any_other_date_is_refused(seconds, pattern, text, message):
    with pytest.raises(InvalidInputError, match=message):
        seconds(pattern, text)
