"""Data files as people save them give the same sums, or a message that names the cause."""

import random
from fractions import Fraction
from pathlib import Path

import pytest

from symbounds.errors import InputError
from symbounds.io.data_file import read_columns, read_data, read_table
from symbounds.models.catalog import resolve_data_path

VALUES = [Fraction(v) for v in ("5.5", "-0.61", "4")]


DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "data-files"


def get_sums(data):
    return data.count, data.total, data.total_of_squares


@pytest.fixture
def parse_data(tmp_path):
    def read_from_text(text, *options, encoding="utf-8"):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode(encoding))
        return read_data(path, *options)

    return read_from_text


@pytest.mark.parametrize(
    ("text", "column", "decimal_separator"),
    [
        ("5.5\n-0.61\n4", None, None),
        ("y\n5.5\n\n-.61\n4.0\n\n\n", None, None),
        ("Trial of 3 May\n\ny\n 55e-1 \n−0.61\n+4\n", None, None),
        ("y\n5,5\n-0,61\n4\n", None, None),
        ('y\n"5,5"\n"-0,61"\n4\n', None, None),
        ("5,5\n-0,61\n4\n", None, ","),
        ("run;y\n1;5,5\n;\n2;-0,61\n3;4\n", "y", None),
        ("sep=;\nrun;y\n1;5,5\n2;-0,61\n3;4\n", "Y", None),
        ("Results,,\n,,\nrun,y,\n1,5.5,\n2,-0.61,\n3,4,\n", "y", None),
        ("Results, 1798\nrun, y\n1, 5.5\n2, -0.61\n3, 4\n", "y", None),
        ('name\ty\n"a\tb"\t5.5\nc\t-0.61\nd\t4\n', None, None),
        ("day,y\n2024-01-01,5.5\n2024-01-02,-0.61\n2024-01-03,4\n", None, None),
        (",y\n0,5.5\n1,-0.61\n2,4\n", None, None),
        ("2,5.5\n1,-0.61\n3,4\n", "2", None),
        ('"y"\n"a" 5.5\n"b" -0.61\n"c" 4\n', None, None),
        ('"x" "y"\n"1" 7 5.5\n"2" 8 -0.61\n"3" 9 4\n', "y", None),
        ('"x","y"\n"1",7,5.5\n"2",8,-0.61\n"3",9,4\n', "y", None),
        ("x\ty\n1\t7\t5.5\n2\t8\t-0.61\n3\t9\t4\n", "y", None),
        ('"";"y"\n"1";5,5\n"2";-0,61\n"3";4\n', None, None),
        ("  x     y \n  1   5.5\n  2 -0.61 \n  3     4\n", "y", None),
        ("x y\n1 5,5\n2 -0,61\n3 4,0\n", "y", None),
        ("# x y\n1 5.5\n2 -0.61\n3 4\n", "y", None),
        ("body mass\n5.5\n  \n-0.61\n4\n", None, None),
        ("a,5.5\nb,-0.61\nc,4\n", None, None),
        ("Yields\na,5.5\nb,-0.61\nc,4\n", None, None),
        ("sex,y\nTotal,5.5\nTotal,-0.61\nTotal,4\n", None, None),
        (",0\n0,5.5\n1,-0.61\n2,4\n", "0", None),
        ("site,2024\na,5.5\nb,-0.61\nc,4\n", "2024", None),
        ("2023,2024\n1,5.5\n2,-0.61\n3,4\n", "2024", None),
    ],
)
def test_layouts_give_equal_sums(parse_data, text, column, decimal_separator):
    expected = 3, sum(VALUES), sum(v * v for v in VALUES)
    assert get_sums(parse_data(text, column, decimal_separator)) == expected


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        ("", None, "no numbers"),
        ("y\n1\nNA\n2\n", None, "line 3: 'NA'"),
        ("NA\n1\n2\n", None, "'NA'"),
        ("y\nNA\n1\n2\n", None, "'NA'"),
        ("y\n#N/A\nNA\n1\n2\n", None, "'#N/A'"),
        ("y\nabout 5.5\n1\n2\n", None, "'about 5.5'"),
        ("5.5kg\n1\n2\n", None, "'5.5kg'"),
        ("name,y\na,NA\nb,2\nc,3\n", None, "line 2: 'NA'"),
        ("run,y\n1,5\n2,\n3,4\n", "y", "line 3: the value is missing"),
        ("run,y\n1,5.1\n2,5,5\n3,4\n", "y", "line 3 has 3 cells"),
        ("run,y\n1,5\n2,4\n", None, "--column: run, y"),
        ("run,y\n1,5 kg\n2,4 kg\n", None, "--column"),
        ("run,yield\n1,5\n2,4\n", "yeild", "did you mean yield"),
        ("y,y\n1,5\n2,4\n", "y", "two columns"),
        ("5,5\n6,1\n", None, "one number or two"),
        ('y\n"1,234"\n987\n', None, "thousands"),
        ("a;y\nb;1.234\nc;987\n", "y", "thousands"),
        ("a;y\nb;1,5\nc;2.5\n", "y", "decimal separator"),
        ("name,y\na,1\nb,2\nTotal,3\n", "y", "line 4 may be a total"),
        ("1\n1e99999\n", None, "line 2"),
        ('y,a\n1,"b\n2,c\n3,d\n', "y", "quotation mark"),
        ('y\n""\n1\n2\n', None, "line 2: the value is missing"),
        ('""\n1\n2\n', None, "line 1: the value is missing"),
        ("name,y\na,\nb,2\nc,3\n", None, "line 2: the value is missing"),
        ("a,\nb,2\nc,3\n", None, "line 1"),
        ("x y z\n1 2 3\n4 6\n7 8 9\n", "y", "line 3: the value is missing"),
        ("site name y\na 1.5\nb 2.5\n", "name", "3 headers for 2 columns"),
        ("run,y\n1,5,5\n2,6,1\n", "y", "line 2 has 3 cells"),
        ("y\n1 234\n2 345\n", None, "one number or two"),
        ("0\n4.17\n5.0\n", None, "line 1: '0' may be a header"),
        (",0\na,4\nb,5\n", "2", "line 1: '0' may be a header"),
        ("site,2024\na,4\nb,5\n", "2", "line 1: '2024' may be a header"),
        ("Yields\n2024\n4.5\n5\n", None, "line 2: '2024' may be a header"),
        ("Yields\nsite,1\na,4.5\nb,5.5\n", None, "line 2: '1' may be a header"),
        ("g,y\na,1\na,2\na total,3\nb,4\nb,5\n", None, "line 4 may be a total"),
        ("y,note\n1,\n5,\n2.83,SD\n", None, "line 4 .* label 'SD'"),
        ("id,y\n1,4\n2,5\n3,9\nRazem,7\n", "y", "line 5 .* first cell is text"),
        ("4.17\n5.58\n5.18\n6.11\n21.04\n", None, "line 5 .* the sum"),
        ("4.1\n5.5\n5.2\n4.933333333\n", None, "line 4 .* the mean"),
        ("4\n5\n9\n\n6\n2.6\n", None, "line 5 .* the mean"),
        ("s,y\na,4.17\nb,5.58\nc,5.18\nd,6.11\nKeskiarvo,5.26\n", None, "line 6 .* the mean"),
        ("1\ninf\n", None, "line 2"),
    ],
)
def test_error_names_the_cause(parse_data, text, column, message):
    with pytest.raises(InputError, match=message):
        parse_data(text, column)


@pytest.mark.parametrize(
    "name", ["cp1252.csv", "excel_unicode.txt", "r_write_table.txt", "pandas_series.csv"]
)
def test_saved_file_is_read(name):
    data = read_data(DATA_DIRECTORY / name)
    assert (data.count, data.total / data.count) == (4, Fraction("5.26"))


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("year_header_single.csv", 1),
        ("pandas_margins.csv", 6),
        ("pandas_nan_last.csv", 5),
        ("summary_mean_sd.csv", 6),
        ("summary_total_n.csv", 7),
        ("summary_unlabelled.csv", 7),
    ],
)
def test_header_summary_or_missing_value_is_refused(name, line):
    with pytest.raises(InputError, match=rf"line {line}\b"):
        read_data(DATA_DIRECTORY / name)


@pytest.mark.parametrize("text", ["0 3 1 2", "1 2 3", "5 4 6 5", "0 0 1 1", "1998 2004 1987"])
def test_small_integer_samples_are_read(parse_data, text):
    assert list(parse_data(text.replace(" ", "\n")).iterate_values()) == [*map(int, text.split())]


def test_description_names_lines_and_values(parse_data):
    assert parse_data("y\n\n1\n\n2.50\n\n").description == (
        "Read 2 observations from column 'y': lines 3 to 5, first value 1, last value 2.50; "
        "1 of these lines had no row."
    )


def test_several_columns_are_read_by_name(tmp_path):
    path = tmp_path / "pumps.csv"
    path.write_text("pump;t;y\na;94,3;5\nb;15,7;1\n")
    table = read_table(path, ["y", "t"], None)
    columns = read_columns(table, [table.find_column("y"), table.find_column("t")])
    y, t = (list(column.iterate_values()) for column in columns)
    assert (y, t) == ([5, 1], [Fraction("94.3"), Fraction("15.7")])


def test_error_after_the_first_batch_names_its_line(parse_data):
    with pytest.raises(InputError, match="line 25002: 'NA'"):
        parse_data("y\n" + "1.5\n" * 25_000 + "NA\n2\n")


def test_thousands_separators(parse_data):
    assert parse_data("a;y\nb;1.234,5\nc;2\n", "y").total == Fraction("1236.5")
    assert parse_data('y\n"1,234"\n2.5\n', None, ".").total == Fraction("1236.5")
    with pytest.raises(InputError, match="line 3"):
        parse_data("a;y\nb;1,5\nc;2.5\n", "y", ",")


def test_sums_are_exact(parse_data):
    generator = random.Random(0)
    cells = [repr(generator.gauss(1e9, 1) * 10 ** generator.randint(-40, 40)) for _ in range(500)]
    values = [Fraction(cell) for cell in cells]
    assert get_sums(parse_data("\n".join(cells))) == (500, sum(values), sum(v * v for v in values))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_endings(parse_data, encoding, newline):
    data = parse_data(newline.join(["Größe", "1.5", "2"]), "Größe", encoding=encoding)
    assert get_sums(data) == (2, Fraction(7, 2), Fraction(25, 4))


def test_built_in_data_set():
    data = read_data(resolve_data_path("cavendish"))
    assert (data.count, round(float(data.total / data.count), 3)) == (29, 5.448)
