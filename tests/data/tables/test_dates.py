from datetime import datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data.tables.dates import evident_order, parse_dates, parse_times, short_years

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
moments = st.lists(
    st.datetimes(datetime(1931, 1, 1), datetime(2030, 12, 31)), min_size=1, max_size=5
)
FORMATS = {
    "dmy": ["%d.%m.%Y", "%d/%m/%y", "%d-%b-%y", "%d %B %Y", "%d/%m/%Y %H:%M", "%b-%y", "%m/%Y"],
    "mdy": ["%m/%d/%Y", "%m/%d/%y %I:%M %p", "%b %d, %Y", "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d", "%Y-%m"],
}


@seeded
@given(moments, st.sampled_from([(order, f) for order in FORMATS for f in FORMATS[order]]))
def test_dates_read_as_strptime_reads_them(moments, way):
    order, form = way
    cells = pa.array([moment.strftime(form) for moment in moments])
    expected = [datetime.strptime(m.strftime(f := form.replace("%y", "%Y")), f) for m in moments]
    assert parse_dates(cells, order, last_year=2030).to_pylist() == expected
    assert evident_order(cells) in (None, order) or "%m" not in form


@seeded
@given(st.lists(st.times(), min_size=1, max_size=5), st.sampled_from(["%H:%M:%S", "%I:%M:%S %p"]))
def test_times_are_seconds_since_midnight(times, form):
    seconds = parse_times(pa.array([*(time.strftime(form) for time in times), "soon", None]))
    expected = [3600 * time.hour + 60 * time.minute + time.second for time in times]
    assert seconds.to_pylist() == [*expected, None, None]


@seeded
@given(
    st.lists(
        st.from_regex(
            r"[0-9]{1,4}[-/. ]?([0-9]{1,2}|Q[0-9]|W[0-9]{2}|May)[-/. ]?[0-9]{0,4}", fullmatch=True
        ),
        min_size=1,
    )
)
def test_what_only_resembles_a_date_raises_nothing(cells):
    years = short_years(pa.array(cells), 2026)
    assert len(parse_dates(pa.array(cells), "dmy", years and years[1])) == len(cells)


@pytest.mark.parametrize(
    ("first", "last"), [(1940, 2005), (1928, 1960), (1998, 2029), (2024, 2024)]
)
def test_two_digit_years_lie_in_the_past_or_run_on_from_it(first, last):
    cells = pa.array([f"31.01.{year % 100:02} 10:30" for year in range(first, last + 1)])
    assert short_years(cells, this_year=2026) == (first, last)
