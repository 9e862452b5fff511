"""Every container gives the result of a plain array, or an error that says where it is wrong."""

from datetime import date
from decimal import Decimal
from fractions import Fraction

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal
from reference import LAYOUTS, peak_memory

from kmeans_core import ISODATA, KMeans, MiniBatchKMeans, assign, kmeans, kmeans_plusplus, load

NAMES = ["a", "b", "c"]
# A tall frame is copied in another layout, so both sizes are tried.
sizes = pytest.mark.parametrize("n", [20, 5000])


class ArrayProtocol:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class ArrayInterface:
    def __init__(self, array):
        self.array, self.__array_interface__ = array, array.__array_interface__


class DLPack:
    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def read_only(X):
    X = X.view()
    X.flags.writeable = False
    return X


def unaligned(X):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def frame(X, **dtypes):
    return pd.DataFrame(X, columns=NAMES).astype(dtypes)


VIEWS = {
    **{name: layout for name, layout in LAYOUTS.items() if name != "reversed"},
    "negative strides": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "matrix": lambda X: X.view(np.matrix),
    "nothing masked": lambda X: np.ma.array(X, mask=False),
    "memoryview": memoryview,
    "array protocol": ArrayProtocol,
    "array interface": ArrayInterface,
    "DLPack": DLPack,
    "pandas": pd.DataFrame,
}
CONTAINERS = {
    **VIEWS,
    **{dtype: lambda X, t=dtype: X.astype(t) for dtype in [*"BbhIqQegO", ">f8", ">i2"]},
    "unaligned": unaligned,
    "list": lambda X: X.tolist(),
    "tuple of arrays": tuple,
    "exact numbers": lambda X: [[Decimal(a), Fraction(b), np.int8(c)] for a, b, c in X],
    "mixed pandas": lambda X: frame(X, a="int16", c="category"),
    "nullable pandas": lambda X: frame(X, a="Int64", b="Float64", c="UInt8"),
    "all nullable pandas": lambda X: frame(X).astype("Int32"),
    "Arrow pandas": lambda X: frame(X, a="int32[pyarrow]", b="double[pyarrow]"),
    "object pandas": lambda X: frame(X, b=object),
    "repeated names": lambda X: frame(X, a="int16").set_axis(["a"] * 3, axis=1),
    "pandas by column": lambda X: pd.DataFrame({j: X[:, j].copy() for j in range(3)}, copy=False),
    "polars": lambda X: pl.DataFrame(X, NAMES),
    "mixed polars": lambda X: pl.DataFrame(X, NAMES).cast({"a": pl.UInt8, "b": pl.Decimal(9, 2)}),
    "polars vectors": lambda X: pl.Series(X),
    "polars lists": lambda X: pl.Series(X.tolist()),
    "polars frame of vectors": lambda X: pl.DataFrame({"vectors": X}),
    "polars 128 bits": lambda X: pl.DataFrame(X, NAMES).cast(pl.Int128),
    "pandas lists": lambda X: pd.Series(X.tolist()),
    "pandas frame of vectors": lambda X: pd.DataFrame({"vectors": list(X)}),
    "Arrow lists": lambda X: pa.array([[7.0], *X.tolist()])[1:],
    "Arrow vectors in chunks": lambda X: pa.chunked_array(
        [X[:2].tolist(), X[2:].tolist()], pa.list_(pa.float64(), 3)
    ),
    "Arrow dictionaries": lambda X: pa.table([pa.array(c).dictionary_encode() for c in X.T], NAMES),
    "bfloat16": lambda X: X.astype(ml_dtypes.bfloat16),
    "rows of bfloat16": lambda X: list(X.astype(ml_dtypes.bfloat16)),
    "Arrow table": lambda X: pa.table(dict(zip(NAMES, X.T, strict=True))),
}


def whole_numbers(rng, n):
    return rng.integers(100, size=(n, 3)).astype(float)


@sizes
@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize("Estimator", [KMeans, MiniBatchKMeans])
def test_containers_give_the_result_of_a_plain_array(rng, Estimator, name, n):
    X = whole_numbers(rng, n)
    held = CONTAINERS[name](X.copy())
    plain, model = Estimator(4, random_state=0).fit(X), Estimator(4, random_state=0).fit(held)
    assert_array_equal(model.cluster_centers_, plain.cluster_centers_, strict=True)
    assert_array_equal(model.predict(held), plain.labels_)
    assert_array_equal(model.transform(held), plain.transform(X))
    assert_array_equal(assign(X, CONTAINERS[name](X[:5])), assign(X, X[:5]))
    assert model.score(held) == -plain.inertia_


@sizes
def test_frames_of_narrow_types_give_float32_and_flags_count_as_numbers(rng, n):
    X = whole_numbers(rng, n)
    X[:, 2] %= 2
    wanted = kmeans(X.astype("f4"), 3, random_state=0).centers
    for held in (
        frame(X, a="float32", b="uint8", c="bool"),
        frame(X, a="Float32", b="Int16", c="boolean"),
        pl.from_pandas(frame(X, a="float32", b="uint8", c="bool")),
    ):
        assert_array_equal(kmeans(held, 3, random_state=0).centers, wanted, strict=True)


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("first", [int, float])
def test_wide_frames(rng, library, first):
    X = rng.integers(100, size=(200, 40)) * 1.0
    held = library.DataFrame({f"x{j}": X[:, j].astype(float if j else first) for j in range(40)})
    assert_array_equal(KMeans.from_centers(held).cluster_centers_, X)


@pytest.mark.parametrize("name", VIEWS)
@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "i8"])
def test_no_copy_is_made_where_the_values_can_be_read(name, dtype):
    X = np.ones((10_000, 200), dtype)
    held = VIEWS[name](X)
    assert peak_memory(lambda: assign(held, X[:2], n_threads=1)) < X.nbytes / 4


@pytest.mark.parametrize("library", ["ml_dtypes", "torch", "torch with a gradient"])
def test_bfloat16_and_tensors_are_read_in_place(rng, library):
    held = rng.normal(size=(4000, 200)).astype(ml_dtypes.bfloat16)
    X = held.astype(np.float64)
    if library != "ml_dtypes":
        torch = pytest.importorskip("torch")
        held = torch.tensor(X).to(torch.bfloat16 if library == "torch" else torch.float64)
        held.requires_grad_("gradient" in library)
    assert peak_memory(lambda: assign(held, X[:2], n_threads=1)) < X.size / 2
    for init in "k-means++", held[:5], list(held[:5]), lambda rows, k, random_state: rows[:k] + 0:
        model = KMeans(5, init=init, n_init=1, random_state=0, max_iter=3)
        found = model.fit(held, sample_weight=abs(held[:, 0])).cluster_centers_
        assert_array_equal(found, model.fit(X, sample_weight=abs(X[:, 0])).cluster_centers_)
    model.scaling_ = X[0], X[1] ** 2 + 1
    assert_array_equal(model.predict(held), model.predict(X))


@pytest.mark.parametrize("n", [200, 600])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_a_sparse_frame_works_at_any_size(rng, n, metric):
    X = rng.integers(3, size=(n, 4)) * 1.0
    held = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    model = KMeans(3, metric=metric, init=X[:3]).fit(held)
    assert_array_equal(model.labels_, kmeans(X, 3, metric=metric, init=X[:3]).labels)
    model.scaling_ = np.ones(4), np.ones(4)
    assert_array_equal(model.predict(held), model.predict(X))


def with_cell(X, value):
    rows = X.tolist()
    rows[7][1] = value
    return rows


def masked(X):
    return np.ma.array(X, mask=np.isnan(np.array(with_cell(X, np.nan))))


def column(X, value):
    return [row[1] for row in with_cell(X, value)]


def integer_category(X):
    return pd.Categorical(column(X.astype(int), None))


MISSING = {
    "None in a list": lambda X: with_cell(X, None),
    "pandas NA in a list": lambda X: with_cell(X, pd.NA),
    "object array": lambda X: np.array(with_cell(X, None)),
    "masked": masked,
    "masked integers": lambda X: masked(X).astype(int),
    "masked objects": lambda X: masked(X).astype(object),
    "list of masked rows": lambda X: list(masked(X)),
    "sparse": lambda X: scipy.sparse.csc_array(np.array(with_cell(X, np.nan))),
    "pandas": lambda X: frame(with_cell(X, np.nan)),
    "pandas Int64": lambda X: frame(with_cell(X, None), b="Int64"),
    "pandas all Float32": lambda X: frame(with_cell(X, None)).astype("Float32"),
    "pandas boolean": lambda X: frame(with_cell(X % 2, None), b="boolean"),
    "pandas Arrow": lambda X: frame(with_cell(X, None), b="int64[pyarrow]"),
    "pandas category": lambda X: frame(with_cell(X, None), b="category"),
    "pandas integer category": lambda X: frame(X.astype(int)).assign(b=integer_category(X)),
    "Arrow dictionary": lambda X: pa.table(frame(X.astype(int)).assign(b=integer_category(X))),
    "pandas sparse": lambda X: frame(with_cell(X, np.nan)).astype(pd.SparseDtype(float, 0)),
    "Arrow lists": lambda X: pa.array(with_cell(X, None)),
    "polars lists": lambda X: pl.Series(with_cell(X, None)),
    "bfloat16": lambda X: np.array(with_cell(X, np.nan)).astype(ml_dtypes.bfloat16),
    "polars": lambda X: pl.DataFrame(with_cell(X, None), NAMES, orient="row"),
    "polars integers": lambda X: pl.from_pandas(frame(with_cell(X, None)).astype("Int8")),
    "polars flags": lambda X: pl.from_pandas(frame(with_cell(X % 2, None), b="boolean")),
    "Arrow table": lambda X: pa.table(frame(with_cell(X, None), b="Int64")),
}
CALLS = [
    lambda X: KMeans(2).fit(X),
    lambda X: MiniBatchKMeans(2, batch_size=4, init_size=4, max_iter=1).fit(X),
    lambda X: MiniBatchKMeans(2, compute_labels=False).partial_fit(X),
    lambda X: KMeans.from_centers(np.eye(3)).predict(X),
    lambda X: KMeans.from_centers(np.eye(3)).transform(X),
    lambda X: KMeans.from_centers(np.eye(3), metric="cosine").score(X),
    lambda X: kmeans_plusplus(X, 1),
]


@sizes
@pytest.mark.parametrize("name", MISSING)
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_missing_value_is_named(rng, name, n):
    held = MISSING[name](whole_numbers(rng, n))
    label = "'b'" if hasattr(held, "columns") else "1"
    for call in CALLS:
        with pytest.raises(ValueError, match=f"missing value.* at row 7, column {label}"):
            call(held)


NOT_NUMBERS = [
    (lambda X: with_cell(X, "1.5"), r"text \('1.5'\) at row 7, column 1"),
    (lambda X: with_cell(X, b"2"), "text .* at row 7, column 1"),
    (lambda X: np.array(with_cell(X, "3"), dtype=object), "text .* at row 7, column 1"),
    (lambda X: X.astype(str), "text .* at row 0, column 0"),
    (lambda X: frame(X, b=str), "text .* at row 0, column 'b'"),
    (lambda X: frame(X).astype(str), "text .* at row 0, column 'a'"),
    (lambda X: frame(with_cell(X, "n/a")), "text .* at row 7, column 'b'"),
    (lambda X: frame(X, b=str).astype({"b": "category"}), "text .* column 'b'"),
    (lambda X: pl.DataFrame(X, NAMES).cast({"c": pl.String}), "text .* column 'c'"),
    (lambda X: pa.table(frame(X, b=str)), "text .* column 'b'"),
    (lambda X: with_cell(X, 2 + 0j), "Complex data not supported.* row 7, column 1"),
    (lambda X: np.array(with_cell(X, 2j)), "Complex data not supported.* row 7, column 1"),
    (lambda X: scipy.sparse.csr_array(np.array(with_cell(X, 2j))), "Complex.* row 7, column 1"),
    (lambda X: frame(X, c=complex), "Complex data not supported.* column 'c'"),
    (lambda X: frame(X).assign(b=pd.Timestamp("2020-01-01")), "column 'b'"),
    (lambda X: frame(X).assign(b=pd.Timedelta(1)), "column 'b'"),
    (lambda X: pl.DataFrame(X, NAMES).with_columns(b=date(2020, 1, 1)), "column 'b'"),
    (lambda X: X.astype("m8[ns]"), "timedelta64 .* column 0"),
    (lambda X: with_cell(X, np.timedelta64(3)), "row 7, column 1"),
    (lambda X: with_cell(X, 10**400), "row 7, column 1: int too large"),
    (lambda X: with_cell(X, -np.inf), "infinity at row 7, column 1"),
    (lambda X: pl.DataFrame({"vectors": X, "n": X[:, 0]}), "'vectors' of X holds arrays.* alone"),
    (lambda X: frame(X).assign(b=pd.Timestamp("2020-01-01", tz="UTC")), "Timestamp.*column 'b'"),
    (lambda X: frame(X).assign(b=pd.Period("2020-01")), "column 'b'"),
    (lambda X: pa.table(frame(X).assign(b=pd.Timestamp("2020-01-01", tz="UTC"))), "column 'b'"),
    *(
        (lambda X, make=make, row=row: make([*X.tolist()[:7], row, *X.tolist()[8:]]), cause)
        for make in (pd.Series, pl.Series, pa.array)
        for row, cause in [([1.0, 2], "row 7 has 2"), (None, "missing value.* at row 7")]
    ),
    (lambda X: [*X.tolist()[:7], [1, 2]], "row 0 has 3 values and row 7 has 2"),
    (lambda X: with_cell(X, [1, 2]), "rows of single numbers"),
    (lambda X: X[:, 0], "Expected 2D array"),
    (lambda X: X[None], "got 3D"),
    (lambda X: frame(X)[:0], r"0 sample\(s\)"),
    (lambda X: frame(X)[[]], r"0 feature\(s\)"),
    (lambda X: np.broadcast_to(0.0, (2**41, 1)), "maximum of 1099511627776"),
]


@sizes
@pytest.mark.parametrize(("make", "cause"), NOT_NUMBERS)
def test_what_is_no_table_of_numbers_is_refused_by_name(rng, make, cause, n):
    with pytest.raises(ValueError, match=cause):
        KMeans(2).fit(make(whole_numbers(rng, n)))


def test_other_objects_are_type_errors(rng):
    X = whole_numbers(rng, 20)
    for held, cause in [
        (with_cell(X, {}), "row 7, column 1.*not 'dict'"),
        (pl.DataFrame(X).lazy(), "got LazyFrame"),
        (iter(X), "got .*iterator"),
        (None, "got NoneType"),
    ]:
        with pytest.raises(TypeError, match=cause):
            KMeans(2).fit(held)


def test_weights_come_in_the_same_containers(rng):
    X, weights = whole_numbers(rng, 20), rng.integers(1, 5, 20)
    wanted = kmeans(X, 3, sample_weight=weights * 1.0, random_state=0).inertia
    for held in (
        weights.tolist(),
        weights.astype(object),
        read_only(np.repeat(weights * 1.0, 2)[::2]),
        pd.Series(weights, dtype="Int64"),
        pl.Series(weights),
        DLPack(weights),
    ):
        assert kmeans(X, 3, sample_weight=held, random_state=0).inertia == wanted
    encoded = pa.chunked_array([pa.array(integer_category(X))])
    for held in column(X, None), column(X, "2"), column(X, 2j), masked(X)[:, 1], encoded:
        with pytest.raises(ValueError, match=r"sample_weight.*row 7"):
            kmeans(X, 3, sample_weight=held)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("method", ["predict", "transform", "score", "partial_fit"])
def test_column_names_are_checked(make, method):
    def table(names):
        return make({name: [0.0, 1, 5] for name in names})

    model = MiniBatchKMeans(2).fit(table("abc"))
    call = getattr(model, method)
    call(frame(np.eye(3)))  # the library of the frame does not matter
    for names, cause in [
        ("acb", "same order.*\nColumn 1 is 'c', but was 'b'"),
        ("abx", "unseen at fit time:\n- x\n.*now missing:\n- c"),
        ("ab", "now missing:\n- c"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(table(names))
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        call(np.eye(3))
    assert not hasattr(model.fit(np.eye(3)), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        call(table("abc"))


def test_only_text_counts_as_column_names():
    assert not hasattr(KMeans(2).fit(pd.DataFrame(np.eye(3))), "feature_names_in_")
    with pytest.raises(TypeError, match="column 2 has none"):
        KMeans(2).fit(pd.DataFrame(np.eye(3), columns=["a", "b", 2]))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_centres_is_matched_by_name(make, tmp_path):
    X = make({"a": [0.0, 1, 9, 10], "b": [20.0, 21, 1, 2]})
    centers, wanted = make({"b": [20.0, 1], "a": [0.0, 9]}), [0, 0, 1, 1]
    assert assign(X, centers).tolist() == wanted
    for init in centers, lambda *_, **__: centers:
        for Estimator in KMeans, MiniBatchKMeans, ISODATA:
            model = Estimator(2, init=init, max_iter=1).fit(X)
            assert model.labels_.tolist() == wanted
    model = KMeans(2, init=centers).fit(X)
    model.cluster_centers_ = centers
    assert model.predict(X).tolist() == wanted
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict(X).tolist() == loaded.fit_predict(X).tolist() == wanted
    with pytest.raises(ValueError, match="column 0 is 'A', where X has 'a'"):
        kmeans(X, 2, init=make({"A": [0, 9], "b": [20, 1]}))


def test_numbered_columns_go_by_position_unless_they_are_reordered():
    X = pd.DataFrame([[0, 20], [9, 1]])
    assert assign(X.set_axis(["a", "b"], axis=1), X).tolist() == [0, 1]
    with pytest.raises(ValueError, match="column 0 is 1, where X has 0"):
        assign(X, X[[1, 0]])


def test_centres_as_a_frames_rows_are_matched_by_name(rng):
    frame = pytest.importorskip("pandas").DataFrame(
        rng.random((50, 2)) * [1, 9], columns=["a", "b"]
    )
    rows = [row for _, row in frame[["b", "a"]][:3].iterrows()]
    assert assign(frame, rows)[:3].tolist() == [0, 1, 2]


def test_a_scaling_is_never_passed_over(rng):
    X = rng.random((20, 3))
    model = KMeans(2, random_state=0).fit(X)
    wanted = model.score((X - 1) / 2)
    model.scaling_ = 1.0, 2.0
    assert model.score(X) == wanted
    model.scaling_ = np.ones(2), np.ones(2)
    with pytest.raises(ValueError, match="broadcast"):
        model.score(X)
