"""Files as people save them give the clean file's numbers, or a message that names the cause."""

import csv
import io
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pl = pytest.importorskip("polars")

from kmeans_core.cli.columns import find_columns, to_matrix  # noqa: E402
from kmeans_core.cli.reading import Format, read_table  # noqa: E402
from kmeans_core.cli.reading.text import read_text  # noqa: E402


def read(text, drop_missing=False, **flags):
    data = text.encode() if isinstance(text, str) else text
    return to_matrix(read_text(data, Format(**flags)), [], drop_missing)


ROWS = [[1.5, 2], [-3, 4000.25], [5, 6]]
WITH_NAMES = {
    "clean": "a,b\n1.5,2\n-3,4000.25\n5,6\n",
    "tabs": "a\tb\n1.5\t2\n-3\t4000.25\n5\t6",
    "bars": "a|b\n1.5|2\n-3|4000.25\n5|6",
    "decimal commas": "a;b\n1,5;2\n-3;4000,25\n5;6\n",
    "decimal commas between spaces": "a b\n1,5 2,0\n-3 4000,25\n5 6\n",
    "quoted decimal commas": 'a,b\n"1,5",2\n-3,"4000,25"\n5,6\n',
    "thousands points": "a;b\n1,5;2\n-3;4.000,25\n5;6\n",
    "thousands commas": 'a,b\n1.5,2\n-3,"4,000.25"\n5,6\n',
    "thousands spaces": "a;b\n1,5;2\n\u22123;4\u00a0000,25\n5;6\n",
    "runs of spaces": "    a    b\n  1.5    2 \n   -3 4000.25\n    5    6\n",
    "tabs and spaces": "a\tb\n1.5 \t2\n-3\t4000.25\n5   6\n",
    "runs of tabs": "a\t\tb\n1.5\t\t2\n-3\t4000.25\n5\t\t6\n",
    "spaces after commas": "a, b\n1.5, 2\n-3, 4000.25\n5, 6\n",
    "tabs after commas": "a,\tb\n1.5,\t2\n-3,\t4000.25\n5,\t6\n",
    "excel": "\ufeffa,b,\r\n1.5,2,\r\n,,\r\n-3,4000.25,\r\n5,6,\r\n,,\r\n",
    "old mac": "a,b\r1.5,2\r-3,4000.25\r5,6\r",
    "doubled returns": "a,b\r\r\n1.5,2\r\r\n-3,4000.25\r\r\n5,6\r\r\n",
    "comments": "# it's \"odd\na,b\n1.5,2 # first\n#7,8\n\n-3,4000.25\n  # more\n5,6\n",
    "names in a comment": "# source\n# a b\n1.5 2\n-3 4000.25\n5 6\n",
    "title": "Results for 2024\na,b\n1.5,2\n-3,4000.25\n5,6\n",
    "padded title": "Results,\n,\na,b\n1.5,2\n-3,4000.25\n5,6\n",
    "title with a comma": "Results, 2024\n\na,b\n1.5,2\n-3,4000.25\n5,6\n",
    "title over spaces": "Table 9.1 of results\na b\n1.5 2\n-3 4000.25\n5 6\n",
    "count": "3\na b\n1.5 2\n-3 4000.25\n5 6\n",
    "count under the names": "# a b\n3\n1.5 2\n-3 4000.25\n5 6\n",
    "pandas index": ",a,b\n7,1.5,2\n2,-3,4000.25\n2,5,6\n",
    "R's write.csv": '"","a","b"\n"1",1.5,2\n"2",-3,4000.25\n"3",5,6\n',
    "R's write.table": '"a" "b"\n"1" 1.5 2\n"2" -3 4000.25\n"3" 5 6\n',
    "R's row names": '"a" "b"\n"Mazda RX4" 1.5 2\n"Fiat 128" -3 4000.25\n"Valiant" 5 6\n',
    "ids": "a,CustomerID,b\n1.5,17,2\n-3,9,4000.25\n5,40,6\n",
    "quotes": 'n,a,b\n"x, ""y""\n\n# z",1.5,2\n5" pipe,-3,4000.25\n1984,5,6\n',
    "mostly empty notes": "a,b,note\n1.5,2\n-3,4000.25,hm\n5,6,\n",
    "other separators in text": "a,b,tags\n1.5,2,x;1\n-3,4000.25,y;2\n5,6,z;3\n",
}
WITHOUT_NAMES = {
    "commas": "1.5,2\n-3,4000.25\n5,6\n",
    "semicolons": "1,5;2\n-3;4000,25\n5;6\n",
    "count": "3\n1.5 2\n-3 4000.25\n5 6\n",
    "title": "Some of my points\n1.5 2\n-3 4000.25\n5 6\n",
    "mostly empty notes": "1.5,2,\n-3,4000.25,hm\n5,6,\n",
    "text column": "1.5,2,x\n-3,4000.25,y\n5,6,z\n",
}


@pytest.mark.parametrize("form", WITH_NAMES)
def test_forms_with_names(form, tmp_path):
    path = tmp_path / "rows [1].csv"
    path.write_bytes(WITH_NAMES[form].encode())
    matrix = to_matrix(read_table(path, Format()), [], False)
    assert (matrix.names, matrix.X.tolist()) == (["a", "b"], ROWS)


@pytest.mark.parametrize("form", WITHOUT_NAMES)
def test_forms_without_names(form):
    matrix = read(WITHOUT_NAMES[form])
    assert (matrix.names, matrix.X.tolist()) == (["x1", "x2"], ROWS)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1\n2.5\n", [[1], [2.5]]),
        ("body weight\n1\n2.5\n", [[1], [2.5]]),
        ("1,2\n1,4\n10,0\n", [[1, 2], [1, 4], [10, 0]]),
        ("0 1\n2 3\n", [[0, 1], [2, 3]]),
        ("100 200\n300 400\n", [[100, 200], [300, 400]]),
        ("0,0\n1,1\n10,10\n11,11\n", [[0, 0], [1, 1], [10, 10], [11, 11]]),
        (",0,1\n0,5,6\n1,7,8\n", [[5, 6], [7, 8]]),
        ("a;b\n1,234;2\n3;4\n", [[1.234, 2], [3, 4]]),
        ("a;b\n1.234;2,5\n3;4\n", [[1234, 2.5], [3, 4]]),
        ("7,8\n", [[7, 8]]),
        ("n,a\nx\0y,7\n", [[7]]),
        ("USERID,lipid\n" + "".join(f"{i},7\n" for i in range(10)), [[7]] * 10),
        ("x^2,y\n7,8\n", [[7, 8]]),
        ("20.5 9:30\n21 10:15\n", [[20.5], [21]]),
        ("x\n1\n# c\n2\n\n\n", [[1], [2]]),
        ("Title\n\nx\n1\n2\n", [[1], [2]]),
        ('n,a\n"x # y",1 # "why"\n"5 # z",2\n', [[1], [2]]),
        ("*,^a$,line\n1,2,3\n", [[1, 2, 3]]),
        ("".join(f"{i + 1} {i % 3}\n" for i in range(12)), [[i % 3] for i in range(12)]),
    ],
)
def test_small_tables(text, rows):
    assert read(text).X.tolist() == rows


@pytest.mark.parametrize(
    ("text", "flag", "settled", "rows"),
    [
        ("a\tb\n1,234\t2\n3\t4\n", "--decimal", {"decimal": "."}, [[1234, 2], [3, 4]]),
        ("a;b\n1.234;2\n3;4\n", "--decimal", {"decimal": ","}, [[1234, 2], [3, 4]]),
        ("mass\n1,5\n2,5\n", "--decimal comma", {"decimal": ","}, [[1.5], [2.5]]),
        ("n,2019,2020\nx,1,2\ny,3,4\n", "--header", {"header": True}, [[1, 2], [3, 4]]),
        ("0,1\n1.5,2\n3,4\n", "--header", {"header": True}, [[1.5, 2], [3, 4]]),
        ("id,2019\n1,2\n3,4\n", "--header", {"header": True}, [[2], [4]]),
        ("3 2\n1 2\n3 4\n5 6\n", "--skip 1", {"skip": 1}, [[1, 2], [3, 4], [5, 6]]),
        ("5\n1 2\n3 4\n", "--skip 1", {"skip": 1}, [[1, 2], [3, 4]]),
        ("c,a\nred,1\n#f00,2\nx,3\n", "--comment", {"comment": ""}, [[1], [2], [3]]),
        ("c,a\nred,1\n#f00,2\nx,3\n", "--comment", {"comment": "#"}, [[1], [3]]),
        ("n,a\nx,1\ny,2\nTotal,3\n", "--skip-footer", {"skip_footer": 1}, [[1], [2]]),
        ("1,2\n" * 10 + "10,20", "--skip-footer", {"skip_footer": 1}, [[1, 2]] * 10),
        ("密度,b\n1,2\n".encode("gbk"), "--encoding", {"encoding": "gbk"}, [[1, 2]]),
        ("a\tb\n1\t2\n".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, [[1, 2]]),
    ],
)
def test_ambiguity_names_the_flag_that_settles_it(text, flag, settled, rows):
    with pytest.raises(ValueError, match=flag):
        read(text)
    assert read(text, **settled).X.tolist() == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n\n# c\n3,4o\n5,6\n", "line 5, column b: '4o' is not a number"),
        ("a,b\n1,2\n,4\n5,6\n", "line 3, column a: the cell is empty"),
        ("a,b\n1,2\n3\n5,6\n", "line 3, column b: the cell is empty"),
        ("a,b\n1,2\n#N/A,4\n5,6\n", "line 3, column a: '#N/A'"),
        ("a,b\n1,2\n3,inf\n5,6\n", "line 3, column b: 'inf'"),
        ("a,b\nx,y\n1,2\n5,6\n", "line 2, column a: 'x'"),
        ("a,b\nNA,NA\n1,2\n5,6\n", "line 2, column a: 'NA'"),
        ("a,b\n3,\n1,2\n5,6\n", "line 2, column b: the cell is empty"),
        ("n,a,b\nx,,\ny,1,2\nz,5,6\n", "line 2, column a: the cell is empty"),
        ("n,a,b\nw,1,2\n\nx,y,z\nv,5,6\n", "line 4, column a: 'y'"),
        ("a b\n3\n1 2\n5 6\n", "line 2, column b: the cell is empty"),
        ("3,4o\n1,2\n5,6\n", "line 1, column x2: '4o'"),
        (",3\n1,2\n5,6\n", "line 1, column x1: the cell is empty"),
        ('n,a,b\n"x\ny",1,2\nz,3,?\nw,5,6\n', "line 4, column b: '?'"),
    ],
)
def test_a_bad_cell_is_named_or_on_request_skipped(text, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(text)
    assert read(text, drop_missing=True).X.tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("# nothing\n\n", "no rows"),
        ("a,b\n", "no rows"),
        ("3,\n1,2\n5,6\n", "line 1 is neither a row of 2 cells nor the count"),
        ("a,b\nx,y\nz,w\n", "no column of numbers"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has more than"),
        ('n,a\n"x",1\n"y",2,,3\n"z",4\n', "line 3 has more than"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", "line 1 names 2 columns"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3, column b: '\"4'"),
        ("0 1:1.0 2:1.0\n", "LIBSVM"),
        ("+1 3:1 11:1\n-1\n-1 5:1 7:1 \n", "LIBSVM"),
        ("# ranks\n2\tqid:1\t1:.5 # doc, 7\n1\tqid:1\t2:1e-3\n", "LIBSVM"),
        ("1,3 1:2 4:5\n2,4 2:7\n 3:1\n", "LIBSVM"),
        ("1 10:11 20:15\n2 11:30 12:45\n1 13:22 14:50\n", "LIBSVM"),
        ("0 1:nan 2:1.0\n1 1:-Inf 2:2\n", "LIBSVM"),
        ("0 1:1:1.0\n1 1:2:0.5 2:7:1\n", "libffm"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 .5\n2 2 3\n", "MatrixMarket"),
        ("[1,2,3]\n[4,5,6]\n", "JSON"),
        ("[[1,2,3],[4,5,6]]", "JSON"),
        ('{"a":1,"b":[2,3,4]}\n', "JSON"),
        ("[\n  [\n    1,\n    2\n  ]\n]\n", "JSON"),
        ("t,a,b\nx,1,2\n#1,3,4\n#2,5,6\nz,7,8\nw,9,9\n", "line 3 may be a comment or a row"),
        ("a,b\n1,2\n####,4\n5,6\n", "line 3 may be a comment or a row"),
        ("t,a,b\nx,1,2\n#y,3,\nz,7,8\n", "line 3 may be a comment or a row"),
        ("@relation r\n@attribute a real\n@data\n{0 1.5}\n", "sparse ARFF"),
        ("a;b;c\n1.5;2.5;3,5\n1.5;2.5;3,5\n", "line 2, column c: '3,5'"),
    ],
)
def test_broken_files(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "n start end\n1 10:11 20:15\n2 11:30 12:45\n",
        "1 09:11:30\n2 11:30:15\n",
        "2024-11-12 12:30:45,1\n2024-11-13 12:31:45,2\n",
        "[note],[m],[unit]\na,1,[x]\nb,2,[y]\n",
    ],
)
def test_times_and_brackets_in_a_table_are_text(text):
    assert read(text).X.tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("a,b\n1,2\n,\n3,4\n\n5,6\n\n", r"line 3 is empty.*\(2 in all"),
        ("a,b\n1,2\n3,4\n5,6\n,\n", r"line 5 is empty.*\(1 in all"),
        ("a,b\n1,2\n#7,8\n3,4\n####,####\n5,6\n", r"line 3 is taken for a comment.*\(2 in all"),
        ("#a,b\n\n1,2\n# 7,8\n3,4\n########\n5,6\n\n\n", None),
    ],
)
def test_lines_that_others_count_as_rows_are_reported(text, note):
    notes = read_text(text.encode(), Format()).notes
    assert read(text).X.tolist() == [[1, 2], [3, 4], [5, 6]]
    assert [bool(re.match(note, each)) for each in notes] == [True] * bool(note)


@pytest.mark.parametrize("separator", ",;\t ")
@pytest.mark.parametrize(
    "notes",
    [
        ["x", '"abc', "y", '"def', "z"],
        ["x", '"abc', "y", "w", "z"],
        ["x", '"abc', '"y"', '5"pipe', '"z'],
        ['"x"y', 'a"', "y", 'b"', "z"],
    ],
)
def test_a_quote_that_closes_no_cell_is_text(separator, notes):
    rows = [("a", "b", "t"), *((f"{i}.5", "7", note) for i, note in enumerate(notes))]
    table = read_text("\n".join(map(separator.join, rows)).encode(), Format())
    assert table.cells.rows() == [(a, b, t.replace('"y"', "y")) for a, b, t in rows[1:]]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ('a,b,t\n1,2,x\n3,4,"abc\n5,6,y\n7,8,def"\n', 3),
        ('a,b,t\n1,2,"\n3,4,"\n5,6,y\n7,8,z\n', 2),
        ('t,a,b\n"x,1,2\ny",3,4\nz,5,6\nw,7,8\n', 2),
        ('a;t;b\n1;x;2\n3;y;4\n5;"z;6\n7;12";8\n', 4),
        ('a,b,"t\n1,2,x"\n3,4,y\n5,6,z\n7,8,w\n', 1),
        ('a b t\n1 2 "x\n3 4 y\n5 6 z\n7 8 w"\n', 2),
    ],
)
def test_two_stray_quotes_do_not_swallow_rows(text, line):
    with pytest.raises(ValueError, match=f"line {line} opens a quote.*--no-multiline"):
        read(text)
    assert read(text, multiline=False).X.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8]]


def test_cells_over_several_lines():
    text = b'a,t,b,u\n1,"Flat 2,\n12, High St, York",2,"born\n1990\n#x,1,y,2"\n3,x,4,y\n'
    table = read_text(text, Format())
    assert table.cells.row(0) == ("1", "Flat 2,\n12, High St, York", "2", "born\n1990\n#x,1,y,2")
    assert table.notes == ["line 2 has a quoted cell over several lines (such rows: 1)"]
    assert read('a,b,t\n1,2,"x\n3,4,y"\n5,6,z\n', multiline=True).X.tolist() == [[1, 2], [5, 6]]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("x\n1\n2\n\n8\n9\n", [1, 1, 0, 1, 1]),
        ("x\r\n\r\n1\r\n \r\n9\r\n\r\n", [0, 1, 0, 1]),
        ('x\n""\n1\n""\n9\n""\n', [0, 1, 0, 1, 0]),
        ('""\n1\n9\n', [0, 1, 1]),
        ("\n1\n\n9\n", [1, 0, 1]),
        ("x,\n1,\n,\n9,\n,\n", [1, 0, 1]),
    ],
)
def test_an_empty_row_of_a_single_column_is_a_missing_value(text, kept):
    with pytest.raises(ValueError, match="the cell is empty"):
        read(text)
    assert read(text, drop_missing=True).kept.tolist() == kept


def test_lines_keep_their_numbers_across_blocks(monkeypatch):
    monkeypatch.setattr("kmeans_core.cli.reading.lines._BLOCK_BYTES", 3)
    monkeypatch.setattr("kmeans_core.cli.reading.cells._BLOCK_BYTES", 3)
    table = read_text(b'n,a\r\n\n\n\n\n\n"x\n\ny",1\n\nz,2\n', Format())
    assert (table.cells.rows(), table.lines.to_list()) == ([("x\n\ny", "1"), ("z", "2")], [7, 11])


def test_what_is_left_out_is_reported():
    table = read_text(b"Title\n,name,a,none\n0,Ann,1.5,\n1,Bob,2,\n", Format())
    reasons = {"x1": "row numbers or ids", "name": "text, such as 'Ann'", "none": "empty"}
    assert to_matrix(table, [], False).left_out == reasons
    assert table.notes == ["line 1 is above the table: 'Title'"]


def test_columns_by_name_position_and_range():
    table = read_text(b'a,"b,c",a,d\n1,2,3,4\n', Format())
    assert find_columns(table, ["d, 1", "b,c", "3-4"]) == ["d", "a", "b,c", "a_2"]
    with pytest.raises(ValueError, match="no column '5'"):
        find_columns(table, ["5"])


def test_npy_is_mapped_not_copied(tmp_path):
    np.save(tmp_path / "x.npy", np.float32(ROWS))
    X = to_matrix(read_table(tmp_path / "x.npy", Format()), [], False).X
    assert isinstance(X, np.memmap)
    assert (X.dtype, X.tolist()) == (np.float32, ROWS)


def test_parquet(tmp_path):
    columns = {"n": ["1", "2", "3"], "a": [1.5, -3, 5], "ok": [True] * 3, "b": [2, None, 6]}
    pl.DataFrame(columns | {"__index_level_0__": [4, 1, 9]}).write_parquet(tmp_path / "x.parquet")
    table = read_table(tmp_path / "x.parquet", Format())
    with pytest.raises(ValueError, match="row 2, column b: the cell is empty"):
        to_matrix(table, [], False)
    assert to_matrix(table, [], True).X.tolist() == [[1.5, 2], [5, 6]]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(
            st.text('xy ,;\t"\n#é', max_size=6).map("w{}z".format),
            st.floats(-1e300, 1e300),
            st.floats(-1e3, 1e3).map(lambda value: round(value, 2)),
        ),
        min_size=2,
        max_size=8,
    ),
    separator=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
)
def test_whatever_the_csv_module_writes_is_read_back(rows, separator, quoting):
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting).writerows([("n", "a", "b"), *rows])
    table = read_text(file.getvalue().encode(), Format())
    assert table.cells["n"].to_list() == [row[0] for row in rows]
    assert to_matrix(table, [], False).X.tolist() == [list(row[1:]) for row in rows]
