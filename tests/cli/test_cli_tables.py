"""The command on an analyst's tables: which columns count, the numbering, and what is written."""

import csv
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pytest
from reference import blobs

import kmeans_core

pl = pytest.importorskip("polars")
openpyxl = pytest.importorskip("openpyxl")


def fails(output, line, message):
    with pytest.raises(AssertionError, match=message):
        output(line)


@pytest.fixture
def X(output, rng):
    X = rng.normal(size=(60, 2)) + np.repeat([[0, 0], [30, 0], [0, 30]], [10, 30, 20], axis=0)
    pl.DataFrame(X, ["a", "b"]).write_csv("x.csv")
    return X


def test_clusters_are_numbered_by_size_everywhere(output, X):
    for seed in range(3):
        facts = output(f"fit x.csv -k 3 --seed {seed} --json --history --save m --labels l.npy")
        assert facts["sizes"] == [30, 20, 10]
        assert facts["history"][-1]["centers"] == facts["centers"]
        assert np.load("l.npy").tolist() == [2] * 10 + [0] * 30 + [1] * 20
        assert kmeans_core.load("m").cluster_centers_.tolist() == facts["centers"]


def test_a_row_midway_has_the_label_that_predict_gives(output):
    Path("x.txt").write_text("x,w\n0,1\n5,0\n10,3\n")
    for seed in range(4):
        output(f"fit x.txt -k 2 --weights w --seed {seed} --save m --labels l.npy")
        assert np.load("l.npy").tolist() == output("predict m x.txt --json")["labels"] == [1, 0, 0]


def test_numbers_that_the_user_gave_stay(output, X):
    Path("all.csv").write_text("a,b\n0,0\n0,30\n30,0\n")
    Path("one.csv").write_text("b,a\n1,2\n")
    assert output("fit x.csv --init all.csv --json")["sizes"] == [10, 20, 30]
    for flags in "", "--standardize":
        facts = output(f"fit x.csv -k 3 --fixed one.csv --json {flags}")
        assert (facts["sizes"], facts["centers"][0]) == ([10, 30, 20], pytest.approx([2, 1]))
    assert output("fit x.csv -k 3 --size-max 5,25,30 --json")["sizes"] == [5, 25, 30]
    sizes = output("fit x.csv -k 3 --size-min 15 --json")["sizes"]
    assert (sizes, sizes[-1]) == (sorted(sizes, reverse=True), 15)


def test_limits_in_predict_and_distances_to_the_own_centre(output, X):
    centers = np.array(output("fit x.csv -k 3 --save m --json")["centers"])
    facts = output("predict m x.csv --balanced --json --labels l.parquet --distances")
    rows = pl.read_parquet("l.parquet")
    assert facts["sizes"] == [20, 20, 20]
    assert np.allclose(rows["distance"], np.linalg.norm(X - centers[rows["cluster"]], axis=1))
    assert list(output("fit l.parquet -k 3 --json")["left_out"]) == ["cluster", "distance"]


def test_predict_describes_clusters_that_get_no_row(output, X):
    output("fit x.csv -k 3 --save m")
    Path("new.csv").write_text("a,b\n0,0\n")
    assert output("predict m new.csv --json")["typical_rows"] == [None, None, 1]
    assert "nan" not in output("predict m new.csv --members --plot p.png --plot-profile q.png")


def test_many_centres_by_the_hierarchical_algorithm(output, rng):
    np.save("x.npy", X := blobs(rng, 3000, 4, 20))
    facts = output("fit x.npy -k 260 --algorithm hierarchical --no-refine --json")
    wanted = kmeans_core.kmeans(X, 260, algorithm="hierarchical", random_state=0)
    assert sorted(facts["centers"]) == sorted(wanted.centers.tolist())


def test_weights_count_as_repeated_rows(output):
    Path("w.csv").write_text("a,n,b\n0,3,1\n1,1,5\n7,,7\n10,2,2\n12,4,4\n900,0,3\n")
    Path("r.csv").write_text("a,b\n" + "0,1\n" * 3 + "1,5\n" + "10,2\n" * 2 + "12,4\n" * 4)
    weighted = output("fit w.csv -k 2 --weights n --drop-missing --standardize --json")
    repeated = output("fit r.csv -k 2 --standardize --json")
    assert (weighted["left_out"], weighted["skipped_rows"]) == ({"n": "the weights"}, [3])
    assert weighted["weights"] == repeated["sizes"]
    assert np.allclose(weighted["centers"], repeated["centers"])
    assert weighted["explained"] == pytest.approx(repeated["explained"])
    fails(output, "fit w.csv -k 2 --weights n", "line 4, column n: the cell is empty")
    Path("w.csv").write_text("a,n\n0,3\n1,-1\n")
    fails(output, "fit w.csv -k 1 --weights 2", "line 3, column n: a weight cannot be negative")


@pytest.mark.parametrize(
    ("name", "values", "is_left_out"),
    [
        ("ID#", [4, 9, 2, 7], True),
        ("Account No.", [70012, 70012, 70500, 81000], True),
        ("order #", [4, 9, 2, 7], True),
        ("Class", [1, 1, 2, 2], True),
        ("cluster", [0, 1, 0, 1], True),
        ("Rooms No.", [2, 3, 2, 4], False),
        ("yes_no", [0, 1, 1, 0], False),
        ("Mach number", [0.5, 0.7, 1.1, 2], False),
        ("class size", [20, 31, 25, 28], False),
        ("distance", [20, 31, 25, 28], False),
    ],
)
def test_ids_and_classes_are_left_out(output, name, values, is_left_out):
    pl.DataFrame({"x": [1, 2, 8, 9], name: values}).write_csv("x.csv")
    assert (name in output("fit x.csv -k 2 --json")["left_out"]) == is_left_out
    assert name in output("fit x.csv -k 2 --columns 1-2 --json")["columns"]


def test_members_go_by_name_else_id_else_number(output):
    Path("x.csv").write_text("ID#,sex,Full name,x,y\n07,f,Ann,1,5\n09,f,Bo,2,6\n04,m,Cy,9,7\n")
    facts = output("fit x.csv -k 2 --members --json")
    assert (facts["members"], facts["member_names"]) == ([[1, 2], [3]], [["Ann", "Bo"], ["Cy"]])
    pl.read_csv("x.csv", infer_schema=False).drop("Full name").write_csv("y.csv")
    assert "Cluster 0, by ID#: 07, 09" in output("fit y.csv -k 2 --members")
    pl.read_csv("y.csv").drop("ID#").write_csv("z.csv")
    assert "Cluster 0, rows: 1 2" in output("fit z.csv -k 2 --members --columns x")


def test_it_says_when_one_column_decides_and_when_k_is_weak(output, rng):
    pl.DataFrame(rng.lognormal(size=(200, 2)) * [1, 1000], ["age", "pay"]).write_csv("x.csv")
    text = output("fit x.csv")
    assert "pay holds over 99% of the variance" in text
    assert "--standardize" in text
    facts = output("fit x.csv --standardize --json")
    assert (facts["notes"], facts["firm"]) == ([], False)
    assert "weak; next best: {} and {}".format(*facts["runners_up"]) in output(
        "fit x.csv --standardize"
    )


@pytest.mark.parametrize("dtype", [pl.List(pl.Float64), pl.Array(pl.Float32, 2)])
def test_a_column_of_vectors_is_the_data(output, X, dtype):
    tokens = [[1] * (i % 7) for i in range(60)]
    vectors = pl.Series(X.tolist(), dtype=dtype)
    table = pl.DataFrame({"n_tokens": np.arange(60) % 7, "tokens": tokens, "emb": vectors})
    table.write_parquet("e.parquet")
    facts = output("fit e.parquet --json --save m --labels l.parquet")
    assert (facts["columns"], facts["sizes"]) == (["emb[0]", "emb[1]"], [30, 20, 10])
    assert pl.read_parquet("l.parquet").drop("cluster").equals(table)
    assert output("predict m e.parquet").startswith("n_tokens,cluster\n0,2\n")
    assert len(output("fit e.parquet -k 2 --columns emb,n_tokens --json")["columns"]) == 3
    table.with_columns(other=vectors).write_parquet("two.parquet")
    fails(output, "fit two.parquet", "emb, other hold vectors; name one with --columns")
    assert output("fit two.parquet --exclude other --json")["sizes"] == [30, 20, 10]


@pytest.mark.parametrize("odd", [None, [], [1.0], [1.0, None]])
def test_a_damaged_vector_is_named(output, odd):
    pl.DataFrame({"n": [1, 2, 3], "v": [[0.0, 1], odd, [2, 3]]}).write_parquet("e.parquet")
    fails(output, "fit e.parquet -k 1", "row 2, column v")
    assert output("fit e.parquet -k 1 --drop-missing --json")["centers"] == [[1, 2]]


CONTACTS = [
    ["id", "phone", "note", "card", "visits", "x"],
    ["007", "+44 7700 131990", "=1+1", "12345678901234567", "3", "1.5"],
    ["010", "+447700131991", " 12 ", "12345678901234568", "NA", "-2e0"],
    ["011", "-1 2", "http://a.b", "12345678901234569", "1,200", "9"],
]


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "csv"])
def test_labels_join_back(output, suffix):
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(CONTACTS)
    text = output(f"fit in.csv -k 2 --columns x --labels out.{suffix}")
    numbers = [[3, 1.5, 0], [None, -2, 0], [1200, 9, 1]]
    wanted = [row[:4] + more for row, more in zip(CONTACTS[1:], numbers, strict=True)]
    if suffix == "parquet":
        rows = pl.read_parquet("out.parquet").rows()
    elif suffix == "xlsx":
        sheet = openpyxl.load_workbook("out.xlsx").active
        assert sheet["C2"].data_type == "s"
        assert sheet["C4"].hyperlink is None
        rows = list(sheet.values)[1:]
    else:
        rows = [row[:-1] for row in csv.reader(Path("out.csv").read_text().splitlines())]
        wanted = [[cell.replace("=", "'=") for cell in row] for row in CONTACTS]
    assert list(map(list, rows)) == wanted
    assert ("apostrophe before text such as '=1+1' (1 cell)" in text) == (suffix == "csv")


@pytest.mark.parametrize(
    ("cells", "wanted"),
    [
        (["1.10", "1.9", "2"], ["1.10", "1.9", "2"]),
        (["12E3", "4711", ""], ["12E3", "4711", None]),
        (["1.10", "1.95", "2"], [1.1, 1.95, 2]),
        (["1.0", "1.25", "1.2E+03"], [1, 1.25, 1200]),
    ],
)
def test_versions_and_codes_stay_text_but_prices_do_not(output, cells, wanted):
    Path("in.csv").write_text("x,other\n" + "".join(f"0.5,{cell}\n" for cell in cells))
    output("fit in.csv -k 1 --columns x --labels out.parquet")
    assert pl.read_parquet("out.parquet")["other"].to_list() == wanted


def test_distances_use_the_files_decimal_mark(output):
    Path("in.csv").write_text("a;b\n1,5;2\n2,5;2\n;2\n")
    assert output("fit in.csv -k 1 --drop-missing --labels - --distances").splitlines() == [
        "a;b;cluster;distance",
        "1,5;2;0;0,5",
        "2,5;2;0;0,5",
        ";2;;",
    ]


SHEET = [
    ["code", "since", "remark", "paid", "age", "pay"],
    ["12", datetime(2024, 1, 2), 'two\n"lines"', True, 20, 0.125],
    ["13", datetime(2024, 1, 3, 8, 30), 7, False, 22, 1e-20],
    ["014", datetime(2024, 1, 4), "#1\tx", True, 60, 1234.5],
]


def save_sheet(rows):
    book = openpyxl.Workbook()
    book.active.title = "cover"
    book.active.append(["Exported in", 2024])
    sheet = book.create_sheet("data")
    for row in [["Customers of 2024"], [], *rows]:
        sheet.append([None, *row])
    book.create_sheet("more").append([1, 2])
    book.save("in.xlsx")


def test_a_workbook_in_and_out(output):
    save_sheet(SHEET)
    facts = output("fit in.xlsx -k 1 --exclude code --json --labels out.xlsx")
    assert (facts["columns"], facts["centers"]) == (["age", "pay"], [[34, 1234.625 / 3]])
    assert "the sheet 'data'" in facts["notes"][0]
    rows = list(openpyxl.load_workbook("out.xlsx").active.values)
    assert [list(row[:-1]) for row in rows] == SHEET
    output("fit in.xlsx -k 1 --exclude code --labels out.parquet")
    assert pl.read_parquet("out.parquet").row(0) == (*SHEET[1], 0)
    text = output("fit in.xlsx -k 1 --exclude code --labels -")
    assert f'12,{date(2024, 1, 2)},"two\n""lines""",TRUE,20,0.125,0\n' in text
    assert output("fit in.xlsx -k 1 --sheet more --json")["centers"] == [[1, 2]]
    fails(output, "fit in.xlsx --sheet less", "no sheet 'less'; the file has cover, data, more")


@pytest.mark.parametrize(
    ("last", "message"),
    [
        (["15", None, None, None, "old", 1], "row 7, column age: 'old' is not a number"),
        (["15", None, None, None, "#N/A", 1], "row 7, column age: .* holds an error"),
        (["Total", None, None, None, 102, 1234.625], "row 7 looks like a row of totals"),
    ],
)
def test_a_sheets_faults_are_named_by_its_rows(output, last, message):
    save_sheet([*SHEET, last])
    fails(output, "fit in.xlsx -k 1 --exclude code", message)


def test_numbers_that_a_sheet_stores_as_text(output):
    save_sheet([["a", "b"], [1, "1,5"], [3, "2,5"]])
    assert output("fit in.xlsx -k 1 --json")["centers"] == [[2, 2]]
    save_sheet([["a", "b"], [1, "1,500"], [3, "2,500"]])
    fails(output, "fit in.xlsx -k 1", "may be for decimals or for thousands")


def test_a_range_of_one_k_claims_nothing_about_groups(output, X):
    assert "k = 1, the only k in the range" in output("fit x.csv --max-k 1")


def test_a_date_before_a_sheets_calendar_is_text(output):
    pl.DataFrame({"born": [date(1850, 1, 1), date(1950, 1, 1)], "x": [1, 2]}).write_parquet("d")
    output("fit d -k 2 --labels l.xlsx")
    born = [row[0] for row in openpyxl.load_workbook("l.xlsx").active.values]
    assert born == ["born", "1850-01-01", datetime(1950, 1, 1)]
