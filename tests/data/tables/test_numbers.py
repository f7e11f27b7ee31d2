import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from penex.data.tables.numbers import evident_mark, parse_numbers, usual_unit

seeded = settings(max_examples=40, deadline=None, derandomize=True, database=None)
cents = st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5)


@seeded
@given(
    cents,
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    st.sampled_from(["{}", "${}", "{} €", "{} kg", "{}km", "{} °C"]),
    st.sampled_from(["-{}", "({})", "\u2212{}"]),
)
def test_amounts_in_any_locale_and_unit(cents, marks, unit, negative):
    digits = [f"{abs(cent) / 100:,.2f}".translate(str.maketrans(",.", marks)) for cent in cents]
    signed = [negative.format(d) if cent < 0 else d for d, cent in zip(digits, cents, strict=True)]
    cells = pa.array(map(unit.format, signed))
    assert evident_mark(cells) == marks[1]
    assert parse_numbers(cells, marks[1], usual_unit(cells)).to_pylist() == [c / 100 for c in cents]


@seeded
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=5))
def test_any_float_reads_as_python_wrote_it(floats):
    cells = pa.array([*map(repr, floats), "1,000"])
    assert parse_numbers(cells, ".").to_pylist() == [*floats, 1000]


@seeded
@given(cents, st.permutations(["%", " kg", " g", " €", "$"]))
def test_a_number_is_never_read_in_another_unit(numbers, units):
    cells = pa.array([f"{number}{units[0]}" for number in numbers])
    assert parse_numbers(cells, ".", units[1].strip()).null_count == len(cells)


@seeded
@given(st.lists(st.text("0123456789.,-+()%$eE kg\\", max_size=8), min_size=1, max_size=20))
def test_a_cell_reads_the_same_whatever_its_neighbours(cells):
    for mark in ".,":
        together = parse_numbers(pa.array(cells), mark, None).to_pylist()
        assert together[:3] == [
            parse_numbers(pa.array([c]), mark, None)[0].as_py() for c in cells[:3]
        ]
