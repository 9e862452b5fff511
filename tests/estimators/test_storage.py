"""Saved models come back whole, and any other file gets a clear error."""

import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal, assert_equal
from reference import blobs

import kmeans_core
from kmeans_core import KMeans, MiniBatchKMeans, load

# Written by the release that introduced each format. Never write them again.
MODELS = Path(__file__).parent / "models"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a model.kmeans"


@pytest.fixture
def X(rng):
    return pd.DataFrame(blobs(rng, 2000, 3, 4), columns=["a", 'é\0 "=', ""], dtype="f4")


def test_format_1_still_opens():
    model = load(MODELS / "format-1-kmeans.npz")
    wanted = KMeans(2, init=[[0, 0], [9, 9]], metric="minkowski", p=np.inf, tol=0, random_state=7)
    assert type(model) is KMeans
    assert_equal(model.get_params(), wanted.get_params())
    assert_array_equal(model.cluster_centers_, np.float32([[1, 2], [10, 2]]), strict=True)
    assert (model.inertia_, model.n_iter_, model.stop_reason_) == (8, 2, "labels")
    row = pd.DataFrame({"width": [120], "höhe": [220]})  # (10, 5) once it is scaled
    assert_array_equal(model.transform(row), [[9, 3]])

    stream = load(MODELS / "format-1-minibatch.npz")
    assert (type(stream), stream.batch_size, stream.n_steps_) == (MiniBatchKMeans, 6, 1)
    assert_array_equal(stream.partial_fit([[5, 2]]).cluster_centers_, [[2, 2], [10, 2]])


def test_files_of_format_2_open():
    model = load(MODELS / "format-2-kmeans.npz")
    wanted = KMeans(2, size_min=[1, 3], size_max=np.inf, fixed=[[0, 0]], random_state=0)
    assert_equal(model.get_params(), wanted.get_params())
    assert_array_equal(model.cluster_centers_, [[0, 0], [6, 2]])


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({}, 1),
        ({"balanced": True}, 2),
        ({"size_min": np.arange(4), "size_max": np.float32(1e6)}, 2),
        ({"fixed": np.eye(2, 3)}, 2),
        ({"algorithm": "hierarchical"}, 2),
    ],
)
def test_only_what_format_1_lacks_needs_format_2(X, path, options, version):
    model = KMeans(4, random_state=0, **options).fit(X)
    model.save(path)
    with np.load(path) as file:
        header = json.loads(file["header"].item())
    assert header["version"] == version
    assert {*header["options"], *header["arrays"]} & {"size_min", "balanced", "fixed"} <= {*options}
    assert_array_equal(load(path).fit(X).labels_, model.labels_)
    assert_equal(load(path).get_params(), model.get_params())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KMeans", {}),
        ("KMeans", {"init": np.eye(4, 3), "tol": np.float32(0.5), "max_iter": np.int8(9)}),
        ("KMeans", {"metric": "cosine", "random_state": 2**32 - 1, "history": np.True_}),
        ("MiniBatchKMeans", {"max_no_improvement": None, "max_iter": 2, "metric": "manhattan"}),
        ("ISODATA", {}),
    ],
)
def test_all_but_the_labels_and_history_comes_back(X, path, name, options):
    model = getattr(kmeans_core, name)(4, **options).fit(X)
    model.scaling_ = np.array([1, 2, 3.0]), np.array([0.1, 0.2, 0.3])
    model.save(path)
    loaded = load(str(path))
    assert type(loaded) is type(model)
    assert_equal(
        vars(loaded), {n: v for n, v in vars(model).items() if n not in ("labels_", "history_")}
    )
    assert_array_equal(loaded.transform(X), model.transform(X), strict=True)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("generator", [np.random.RandomState, np.random.default_rng])
def test_functions_and_generators_go_back_to_their_defaults(X, path, generator):
    code = {"init": lambda X, k, random_state: X[:k], "callback": lambda state: None}
    model = KMeans(4, random_state=generator(0), **code).fit(X)
    model.save(path)
    assert load(path).get_params() == KMeans(4).get_params()
    assert_array_equal(load(path).predict(X), model.labels_)


def test_a_stream_goes_on_as_if_it_had_not_been_saved(X, path):
    steady = MiniBatchKMeans(20, random_state=0, reassignment_ratio=0.5).partial_fit(X[:100])
    steady.save(path)
    for first in range(100, 2000, 100):
        load(path).partial_fit(X[first : first + 100]).save(path)
        steady.partial_fit(X[first : first + 100])
    assert_array_equal(load(path).cluster_centers_, steady.cluster_centers_)


def test_a_failed_save_keeps_the_old_file(X, path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"PK")
        raise OSError("No space left on device")

    model = KMeans(4).fit(X)
    model.save(path)
    before = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(np, "savez", full_disk)
        with pytest.raises(OSError, match="No space"):
            model.save(path)
    model.scaling_ = np.zeros(3), np.zeros(3)
    with pytest.raises(ValueError, match="scale of zero"):
        model.save(path)
    model.scaling_, model.cluster_centers_[0, 0] = None, np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.save(path)
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


def test_a_cut_or_damaged_file_is_refused_or_whole(path):
    original = MODELS / "format-1-kmeans.npz"
    content, wanted = original.read_bytes(), vars(load(original))
    for at in range(0, len(content), 7):
        path.write_bytes(content[:at])
        with pytest.raises(ValueError, match=r"a model\.kmeans is not .* cut short"):
            load(path)
    for at in range(len(content)):
        path.write_bytes(content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :])
        try:
            found = vars(load(path))
        except ValueError as error:
            assert "damaged" in str(error)  # noqa: PT017
        else:
            assert_equal(found, wanted)


def rewritten(file, arrays=(), model="kmeans", **changes):
    members = dict(np.load(MODELS / f"format-1-{model}.npz"))
    header = json.loads(members["header"].item()) | changes
    np.savez(file, **members | {"header": json.dumps(header).encode()} | dict(arrays))


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda file: file.write(b"x,y\n1,2\n"), "not a kmeans-core model"),
        (lambda file: pickle.dump(KMeans(), file), "not a kmeans-core model"),
        (lambda file: np.save(file, np.eye(2)), "not a kmeans-core model"),
        (lambda file: np.savez(file, centers=np.eye(2)), "no kmeans-core header"),
        (lambda file: np.savez(file, header=np.eye(2)), "not a kmeans-core model"),
        (lambda file: rewritten(file, version=3), "format 3.* up to 2. Upgrade"),
        (lambda file: rewritten(file, **{"class": "info"}), "class is 'info'"),
        (lambda file: rewritten(file, feature_names=["a"]), "must be 2 strings"),
        (lambda file: rewritten(file, {"mean": np.zeros(3)}), "2 finite numbers"),
        (lambda file: rewritten(file, {"centers": np.eye(2).astype(object)}), "allow_pickle"),
    ],
)
def test_foreign_and_newer_files(path, write, cause):
    with path.open("wb") as file:
        write(file)
    with pytest.raises(ValueError, match=cause):
        load(path)


@pytest.mark.parametrize("shape", [(2**25, 2**25), (2**14, 2**14), (2**70, 2), (-1, 2)])
def test_a_declared_shape_is_not_believed(path, shape):
    with (
        zipfile.ZipFile(MODELS / "format-1-kmeans.npz") as model,
        zipfile.ZipFile(path, "w") as out,
    ):
        for name in set(model.namelist()) - {"centers.npy"}:
            out.writestr(name, model.read(name))
        with out.open("centers.npy", "w") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.write(bytes(32))
    with pytest.raises(ValueError, match="declares the shape"):
        load(path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("counts", v) for v in ([1, np.nan], [1, -1.0], [1, np.inf], [1.0], [[1.0, 1]], ["1"])),
        *(("n_steps", v) for v in (-1, 0.5, "1", None)),
        ("unchecked", [1]),
        ("inertia", float("nan")),
        ("stop_reason", "boredom"),
    ],
)
def test_fitted_values_are_checked(path, name, value):
    changes = {"arrays": {name: np.array(value)}} if name == "counts" else {"fitted": {name: value}}
    with path.open("wb") as file:
        rewritten(file, model="minibatch", **changes)
    with pytest.raises(ValueError, match=f"damaged: .*{name}"):
        load(path)


def test_a_stream_with_replaced_centres_is_saved(X, path):
    model = MiniBatchKMeans(4, random_state=0).partial_fit(X)
    model.n_clusters, model.cluster_centers_ = 2, model.cluster_centers_[:2]
    model.save(path)
    assert_array_equal(*(m.partial_fit(X).cluster_centers_ for m in (load(path), model)))


def test_a_missing_file_or_folder_is_named(path):
    with pytest.raises(FileNotFoundError, match="a model"):
        load(path)
    with pytest.raises(FileNotFoundError, match="inner"):
        KMeans.from_centers([[0]]).save(path / "inner")
