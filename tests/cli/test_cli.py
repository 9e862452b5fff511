"""The command, from arguments to output."""

import csv
import errno
import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kmeans_core
from kmeans_core._data.files import replacing

pl = pytest.importorskip("polars")
pytest.importorskip("click")
pytest.importorskip("rich")

from kmeans_core.cli.commands import run  # noqa: E402

MELONS = Path(__file__).resolve().parents[2] / "examples" / "melons.txt"
PEOPLE = "name,age,pay\nAnn,20,1000\nBob,22,9000\nCat,60,2000\nDan,62,8000\n"


@pytest.fixture(autouse=True)
def _with_people(output):
    Path("people.csv").write_text(PEOPLE)


def process(*arguments, before="", **settings):
    code = f"import sys; {before}\nfrom kmeans_core.cli import main; main()"
    command = [sys.executable, "-P", "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, **settings)


def test_melons_get_the_true_cost_of_the_best_of_many_starts(output):
    facts = output(f"fit '{MELONS}' -k 3 --json --members")
    X = np.loadtxt(MELONS, skiprows=2)
    groups = [X[np.array(rows) - 1] for rows in facts["members"]]
    assert (facts["k"], facts["columns"]) == (3, ["density", "sugar"])
    assert facts["sizes"] == [len(group) for group in groups]
    assert np.allclose(facts["centers"], [group.mean(0) for group in groups])
    assert facts["inertia"] == pytest.approx(sum(g.var(0).sum() * len(g) for g in groups))
    assert facts["inertia"] <= kmeans_core.kmeans(X, 3, n_init=200, random_state=0).inertia + 1e-12


def test_the_shared_examples_work_as_they_are(output, shared):
    crosses = output(f"fit '{shared}/examples/crosses.txt' --json")
    assert (sorted(crosses["centers"]), crosses["inertia"]) == ([[-10, 0], [0, 0], [10, 0]], 12)
    melons = output(f"fit '{shared}/examples/melons.txt' -k 3 --json")
    assert melons["columns"] == ["密度", "含糖率"]
    assert melons["centers"] == output(f"fit '{MELONS}' -k 3 --json")["centers"]
    mall = output(f"fit '{shared}/examples/Mall_Customers.csv' --exclude Age --json")
    assert mall["sizes"] == [81, 39, 35, 23, 22]


def test_the_summary(output):
    Path("people.csv").write_text(PEOPLE.replace("pay", "[red]pay") + "Eve,,3\n")
    lines = output("fit people.csv -k 2 --drop-missing --members").splitlines()
    assert lines[:4] == [
        "Rows: 4",
        "Columns: age, [red]pay",
        "Left out: name (text, such as 'Ann')",
        "Rows skipped: 1 (line 6)",
    ]
    words = [line.split()[1:] for line in lines]
    for expected in (
        "age [red]pay",
        "2 50.0% 500800 0.86 Ann",
        "42.00 8500",
        "low [red]pay (-1.0)",
    ):
        assert expected.split() in words
    assert "Inertia: 1001600, after refining" in lines
    assert lines[-2:] == ["Cluster 0, by name: Ann, Cat", "Cluster 1, by name: Bob, Dan"]


def test_without_k_it_chooses_and_says_so(output, rng):
    np.savetxt(
        "four.txt",
        rng.normal(size=(200, 2)) + 30 * np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)),
    )
    assert "Chose k = 4" in output("fit four.txt --plot-scores s.png")
    facts = output("fit four.txt --min-k 3 --max-k 5 --criterion silhouette --json")
    assert (facts["k"], list(facts["scores"])) == (4, ["3", "4", "5"])
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--seed 5 --no-refine", {"random_state": 5}),
        ("--effort 2", {"refine": 2}),
        ("--balanced", {"balanced": True, "refine": True}),
        ("--no-refine --size-min 32 --size-max 35", {"size_min": 32, "size_max": 35}),
        ("--metric minkowski -p 3", {"metric": "minkowski", "p": 3, "refine": True}),
        (
            "--no-refine --init random --n-init 2 --max-iter 1",
            {"init": "random", "n_init": 2, "max_iter": 1},
        ),
        (
            "--no-refine --stop objective --tol 0.1 --max-samples 50",
            {"stop": "objective", "tol": 0.1, "max_samples": 50},
        ),
    ],
)
def test_flags_reach_the_library(output, rng, flags, options):
    X = rng.normal(size=(200, 3))
    np.savetxt("x.txt", X)
    result = kmeans_core.kmeans(X, 6, **{"random_state": 0} | options)
    facts = output(f"fit x.txt -k 6 --json --no-renumber {flags}")
    assert (facts["centers"], facts["n_iter"]) == (result.centers.tolist(), result.n_iter)


def test_starting_centres_come_from_a_file_in_its_own_units(output):
    Path("start.csv").write_text("pay,age\n5000,70\n5000,10\n")
    facts = output("fit people.csv --init start.csv --standardize --no-refine --history --json")
    assert np.allclose(facts["history"][0]["centers"], [[70, 5000], [10, 5000]])
    assert np.allclose(facts["centers"], [[61, 5000], [21, 5000]])


def test_predict_matches_names_and_applies_the_scaling(output):
    Path("people.csv").write_text("age,pay,one\n20,1000,.1\n22,1200,.1\n60,1100,.1\n62,1300,.1\n")
    centers = output("fit people.csv -k 2 --standardize --save m --json")["centers"]
    young = int(np.argmin(centers, axis=0)[0])
    assert np.allclose(centers[young], [21, 1100, 0.1])
    # Unscaled, pay would decide, and both rows would go the other way.
    Path("new.csv").write_text("Pay,x,one,age\n1220,9,.1,20\n1080,9,.1,62\n")
    expected = f"Pay,x,one,age,cluster\n1220,9,.1,20,{young}\n1080,9,.1,62,{1 - young}\n"
    assert output("predict m new.csv") == expected
    np.save("new.npy", [[20, 1220, 0.1], [62, 1080, 0.1]])
    assert output("predict m new.npy --json")["labels"] == [young, 1 - young]
    assert list(kmeans_core.load("m").feature_names_in_) == ["age", "pay", "one"]


def test_labels_keep_the_rows_and_make_no_formula(output):
    rows = [
        ["=name", "code", "cluster", "x"],
        ["=1+1", "007", "a", "-1.50"],
        ['two\n"lines", here', "010", "b", "+2e0"],
        ["@home", "011", "", ""],
        ["-a", "012", "d", "100"],
    ]
    with open("in.csv", "w", newline="") as file:
        csv.writer(file).writerows(rows)
    Path("start.txt").write_text("0\n100\n")
    output("fit in.csv --columns x --drop-missing --init start.txt --no-refine --labels out.csv")
    labels = ["cluster_2", "0", "0", "", "1"]
    expected = [[*row, label] for row, label in zip(rows, labels, strict=True)]
    for row in (0, 1, 3, 4):
        expected[row][0] = "'" + expected[row][0]
    assert list(csv.reader(io.StringIO(Path("out.csv").read_text()))) == expected


@pytest.mark.parametrize(("encoding", "flag"), [("gbk", "--encoding gbk"), ("utf-8-sig", "")])
def test_labels_keep_the_encoding_and_the_separator(output, encoding, flag):
    Path("in.csv").write_bytes("密度;b\n1,5;2\n".encode(encoding))
    output(f"fit in.csv -k 1 --labels out.csv {flag}")
    assert Path("out.csv").read_bytes() == "密度;b;cluster\n1,5;2;0\n".encode(encoding)


def test_binary_formats(output):
    np.save("x.npy", np.uint8([[0, 1], [2, 1], [250, 1]]))
    assert sorted(output("fit x.npy -k 2 --labels l.npy --json")["centers"]) == [[1, 1], [250, 1]]
    output("fit x.npy -k 2 --labels l.parquet")
    assert pl.read_parquet("l.parquet").rows() == list(
        zip([0, 2, 250], [1] * 3, np.load("l.npy"), strict=True)
    )
    assert output("fit l.parquet -k 1 --columns 1-2 --json")["centers"] == [[84, 1]]


def test_labels_in_parquet_text_make_no_formula(output):
    kinds = pl.Series(["=a", None], dtype=pl.Categorical)
    pl.DataFrame({"kind": kinds, "x": [-1, 2], "note": ["", "@b"]}).write_parquet("in.parquet")
    expected = "kind,x,note,cluster\n'=a,-1,,0\n,2,'@b,0\n"
    assert output("fit in.parquet -k 1 --labels -") == expected


def test_the_advice_for_arff_works(capsys, output):
    Path("in.arff").write_text(
        "% 1. Title: plants, 2\n@RELATION r\n@ATTRIBUTE a REAL\n@ATTRIBUTE b REAL\n"
        "@ATTRIBUTE class {x,y}\n\n@DATA\n% 2, 4\n1,2,x\n3, 6, y\n%\n"
    )
    assert run(["fit", "in.arff"]) == 1
    advice = capsys.readouterr().err.split("ARFF; pass ")[1].split(" to read")[0]
    facts = output(f"fit in.arff -k 1 --json {advice}")
    assert (facts["n_rows"], facts["centers"]) == (2, [[2, 4]])


def test_a_file_of_thousands_of_columns(output):
    width = 8000
    rows = [["g"] * width, *([f"{row}.5", "=x"] * (width // 2) for row in range(4))]
    Path("wide.csv").write_text("\n".join(map(",".join, rows)))
    output("fit wide.csv -k 2 --save m --labels l.parquet")
    assert output("predict m wide.csv").count("'=x") == 2 * width
    assert len(output("predict m l.parquet --json")["columns"]) == width // 2


def test_pictures(output):
    output("fit people.csv -k 2 --standardize --plot p.PNG --plot-history h.svg")
    assert Path("p.PNG").read_bytes().startswith(b"\x89PNG")
    assert "pay" in Path("h.svg").read_text()
    output("fit people.csv -k 2 --metric cosine --plot-profile p.svg --plot-silhouette s.svg")
    assert "pay" in Path("p.svg").read_text()
    assert "Silhouettes of 4 rows" in Path("s.svg").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nothing.csv", "'nothing.csv' does not exist"),
        ("fit people.csv -k 0", "-k"),
        ("fit people.csv -k 5 --labels old.csv", "at least 5 rows"),
        ("fit people.csv -k 2 --columns height", "no column 'height'"),
        ("fit people.csv -k 2 --columns name", "line 2, column name: 'Ann'"),
        ("fit people.csv -k 2 --tol -1", "tol"),
        ("fit people.csv -k 2 --init best", "--init must be a file or"),
        ("fit people.csv -k 2 --encoding nonsense", "no encoding"),
        ("fit people.csv -k 2 --labels ./people.csv", "would overwrite the input"),
        ("fit people.csv -k 2 --save twin.csv", "would overwrite the input"),
        ("fit people.csv -k 2 --labels a --save a", "would overwrite --labels"),
        ("fit people.csv -k 2 --labels old.csv --save no/m", "m: No such file"),
        ("fit people.csv -k 2 --save m --labels a.ods", "not .ods"),
        ("fit people.csv -k 2 --distances", "--distances needs --labels"),
        ("fit people.csv -k 2 --exclude age,pay,name", "no column is left"),
        ("fit people.csv -k 2 --exclude height", "no column 'height'"),
        ("fit people.csv -k 2 --weights name", "line 2, column name: 'Ann'"),
        ("fit people.csv -k 2 --weights age,pay", "one column"),
        ("fit people.csv -k 2 --sheet a", "needs a workbook"),
        ("fit people.csv -k 1 --plot-silhouette s.png", "two clusters"),
        ("fit people.csv --balanced", "need -k"),
        ("fit people.csv -k 2 --size-max 1", "size_max"),
        ("fit people.csv -k 2 --size-max few", "not a number"),
        ("fit people.csv -k 2 --fixed old.csv", "--fixed old.csv: no column age"),
        ("fit people.csv -k 2 --fixed old.csv --labels old.csv", "would overwrite the input"),
        ("fit people.csv -k 2 --balanced --algorithm hierarchical", "cannot be used with"),
        ("fit cut.xlsx", "not whole"),
        ("fit people.csv -k 2 --plot p.txt", ".png"),
        ("fit people.csv -k 2 --plot-scores s.png", "a given k"),
        ("fit people.csv -k 2 --labels - --json", "standard output"),
        ("fit cut.npy", "not a whole .npy"),
        ("fit cut.parquet", "not whole Parquet"),
        ("predict old.csv people.csv", "old.csv"),
        ("predict model people.csv", "no column height"),
        ("cluster people.csv", "No such command"),
    ],
)
def test_an_error_is_one_line_and_changes_no_file(capsys, output, line, message):
    os.link("people.csv", "twin.csv")
    Path("old.csv").write_text("height\n1\n")
    Path("cut.npy").write_bytes(b"\x93NUMPY\x01")
    Path("cut.xlsx").write_bytes(b"PK\x03\x04\x14")
    Path("cut.parquet").write_bytes(b"PAR1\x15\x04")
    output("fit old.csv -k 1 --save model")
    files = {path: path.read_bytes() for path in Path().iterdir()}
    assert run(shlex.split(line)) != 0
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert message in error
    assert files == {path: path.read_bytes() for path in Path().iterdir()}


def test_progress_and_warnings_go_to_standard_error(capsys):
    Path("same.txt").write_text("7\n7\n7\n")
    assert run(shlex.split("fit same.txt -k 2 --json --verbose --no-refine")) == 0
    out, error = capsys.readouterr()
    assert json.loads(out)["inertia"] == 0
    assert "Warning: Number of distinct clusters (1)" in error
    assert "%|" in error


def test_standard_input():
    done = process("fit", "-", "-k", "1", "--json", input=PEOPLE)
    assert (json.loads(done.stdout)["centers"], done.stderr) == ([[41, 5000]], "")
    with open("people.csv") as file:
        done = process("fit", "-", "-k", "1", "--labels", "people.csv", stdin=file)
    assert (done.returncode, Path("people.csv").read_text()) == (2, PEOPLE)


def test_without_the_extra():
    done = process("info", before="sys.modules['polars'] = None")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "kmeans-core[cli]" in done.stderr


def test_info(output):
    assert output("info --json") == kmeans_core.info()
    assert f"threads: {kmeans_core.info()['threads']}" in output("info")


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions and links")
def test_replacing_follows_links_and_keeps_permissions():
    Path("people.csv").chmod(0o640)
    Path("link").symlink_to("people.csv")
    with replacing("link") as temporary:
        temporary.write_text("new")
        assert Path("people.csv").read_text() == PEOPLE
    assert Path("people.csv").read_text() == "new"
    assert Path("people.csv").stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(os.name == "nt", reason="POSIX links")
@pytest.mark.parametrize("flag", ["--labels", "--save", "--plot"])
@pytest.mark.parametrize("name", ["loop.png", "loop.png/below.png"])
def test_a_loop_of_links_is_an_error_and_stays(capsys, flag, name):
    Path("loop.png").symlink_to("loop.png")
    assert run(["fit", "people.csv", "-k", "2", flag, name]) == 1
    assert capsys.readouterr().err == f"Error: {name}: {os.strerror(errno.ELOOP)}\n"
    with pytest.raises(OSError, match=name):
        kmeans_core.KMeans.from_centers([[1.0]]).save(name)
    assert sorted(os.listdir()) == ["loop.png", "people.csv"]
    assert Path("loop.png").is_symlink()


@pytest.mark.skipif(os.name == "nt", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_while_writing_leaves_the_files_as_they_were(name):
    Path("old.csv").write_text("old")
    line = ["fit", "people.csv", "-k", "2", "--labels", "old.csv", "--save", "model"]
    before = f"import os, signal; os.fsync = lambda _: signal.raise_signal(signal.{name})"
    done = process(*line, before=f"{before}; signal.signal(signal.{name}, signal.SIG_DFL)")
    assert done.returncode == 128 + getattr(signal, name)
    assert done.stderr == f"Error: stopped by {name}\n"
    assert (sorted(os.listdir()), Path("old.csv").read_text()) == (["old.csv", "people.csv"], "old")
    done = process(*line, before=f"{before}; signal.signal(signal.{name}, signal.SIG_IGN)")
    assert (done.returncode, Path("model").exists()) == (0, True)
