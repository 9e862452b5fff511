"""Dask collections give what the same rows give in memory, on every scheduler."""

import gc
import itertools
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from reference import assert_consistent, blobs, costs, problems

import kmeans_core
from kmeans_core import KMeans, assign, kmeans

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")
psutil = pytest.importorskip("psutil")

from kmeans_core._dask import shards as shards_module  # noqa: E402
from kmeans_core._dask.shard import Shard  # noqa: E402

UNEVEN = (700, 0, 1, 3, 1296, 1000, 0)


@pytest.fixture(autouse=True)
def _one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def X(rng):
    return blobs(rng, sum(UNEVEN), 6, 9, spread=1.5)


def chunked(X, lengths=UNEVEN, widths=-1):
    return da.from_array(X, chunks=(lengths, widths)[: X.ndim])


def computed(result):
    assert isinstance(result.labels, da.Array)
    return replace(result, labels=result.labels.compute())


def assert_close(values, expected, rtol):
    assert (values.shape, values.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(values, expected, rtol=rtol)


def assert_same(result, local):
    np.testing.assert_array_equal(computed(result).labels, local.labels, strict=True)
    assert_close(result.centers, local.centers, rtol=1e-15)
    assert result.inertia == pytest.approx(local.inertia, rel=1e-13, abs=0)
    assert (result.n_iter, result.stop_reason) == (local.n_iter, local.stop_reason)


def assert_as_local(X, k, lengths=UNEVEN, **options):
    result = kmeans(chunked(X, lengths), k, **options)
    assert_same(result, kmeans(X, k, **options))
    return result


# The answer


@pytest.mark.filterwarnings("ignore:Number of distinct")
@settings(max_examples=50)
@given(problems(most_rows=600, most_clusters=30), st.data())
def test_any_chunks_give_the_local_fit(problem, data):
    X, k, weights = problem
    cuts = sorted(data.draw(st.lists(st.integers(0, len(X)), max_size=11)))
    lengths = tuple(np.diff([0, *cuts, len(X)]).tolist())
    init = X[np.random.default_rng(k).integers(len(X), size=k)]  # repeats leave clusters empty
    result = assert_as_local(X, k, lengths, init=init, sample_weight=weights, max_iter=8)
    assert_consistent(X, computed(result), weights)


@pytest.mark.parametrize(
    "options",
    [
        {"init": "random", "n_init": 4},
        {"init": "k-means||", "n_init": 3},
        {"init": "k-means||", "metric": "cosine"},
        {"init": "k-means||", "stop": "objective", "tol": 1e-3},
        {"init": "k-means||", "metric": "minkowski", "p": 2, "n_threads": 2},
        {"init": "k-means||", "max_samples": 500},
        {"init": lambda X, k, random_state: X[random_state.permutation(100)[:k]], "n_init": 2},
    ],
    ids=lambda options: " ".join(options),
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_seed_gives_the_local_fit(X, rng, options, weighted):
    weights = rng.integers(3, size=len(X)) if weighted else None
    assert_as_local(X, 7, sample_weight=weights, random_state=3, **options)


def test_the_default_start_is_parallel(X):
    local = kmeans(X, 7, init="k-means||", random_state=0)
    assert_same(kmeans(chunked(X), 7, random_state=0), local)


def test_restarts_keep_the_first_of_equal_groupings(rng):
    X = blobs(rng, sum(UNEVEN), 2, 1) + 50 * rng.integers(2, size=(sum(UNEVEN), 1))
    first = X[[X[:, 0].argmin(), X[:, 0].argmax()]]
    best = kmeans(X, 2, init=first).centers

    def fit(rows):
        starts = iter([first, best[::-1]])
        stop = iter([False, False, True])  # the second start ends at once, with a lower inertia
        options = {"max_iter": 1, "n_init": 2, "callback": lambda _: next(stop)}
        return kmeans(rows, 2, init=lambda *_, **__: next(starts), **options)

    first[1] -= 45  # one iteration now finds the groups, but not their means
    assert fit(X).inertia > kmeans(X, 2, init=best).inertia
    assert_same(fit(chunked(X)), fit(X))


def test_history_is_the_local_one(X):
    result, local = (kmeans(rows, 5, init=X[:5], history=True) for rows in (chunked(X), X))
    assert [s.n_moved for s in result.history] == [s.n_moved for s in local.history]
    np.testing.assert_allclose([s.inertia for s in result.history], [s[2] for s in local.history])


@pytest.mark.parametrize("empty", ["relocate", "keep"])
def test_an_empty_cluster(empty):
    X = np.array([[0.0], [1], [10], [11]])
    result = assert_as_local(X, 3, (1, 2, 1), init=[[0], [10], [1000]], empty=empty)
    assert result.inertia == (0.5 if empty == "relocate" else 1)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_fewer_distinct_rows_than_clusters(rng, init, metric):
    distinct = rng.normal(size=(4, 3))
    X = chunked(distinct[rng.integers(4, size=sum(UNEVEN))])
    options = {"init": init, "n_init": 1, "metric": metric, "random_state": 0}
    with pytest.warns(Warning, match="only 4 distinct rows"):
        result = kmeans(X, 9, sample_weight=rng.random(sum(UNEVEN)), **options)
    assert result.n_iter < 8
    if metric == "euclidean":
        assert result.inertia == 0
        assert {*map(tuple, result.centers)} == {*map(tuple, distinct)}


def test_a_fill_value_leaves_the_other_clusters_alone(X):
    X[2500, 2] = 9.96921e36
    result = assert_as_local(X.astype(np.float32), 5, init=X[:5])
    assert result.n_iter > 3


def test_chunks_without_weight_or_direction(X, rng):
    weights = rng.random(len(X))
    weights[:704] = 0
    assert_as_local(X, 5, init="k-means||", random_state=0, sample_weight=weights)
    X[:704] = 0
    assert_as_local(X, 5, init="k-means||", random_state=0, metric="cosine")


# Collections


def test_column_chunks_and_unknown_lengths(X):
    assert_same(kmeans(chunked(X, widths=(1, 3, 2)), 5, init=X[:5]), kmeans(X, 5, init=X[:5]))
    rows = chunked(X, widths=4)
    kept = X[X[:, 0] > 0]
    assert_same(kmeans(rows[rows[:, 0] > 0], 5, init=X[:5]), kmeans(kept, 5, init=X[:5]))


def test_joined_columns_keep_to_the_chunk_size(X):
    with dask.config.set({"array.chunk-size": "24kB"}):
        result = kmeans(chunked(X, -1, 1), 5, init=X[:5])
    assert max(result.labels.chunks[0]) * X[0].nbytes <= 24_000
    assert_same(result, kmeans(X, 5, init=X[:5]))


def test_sparse_chunks(X):
    X[np.abs(X) < 1.5] = 0
    result = kmeans(chunked(X).map_blocks(scipy.sparse.csr_array), 5, init=X[:5])
    assert_same(result, kmeans(scipy.sparse.csr_array(X), 5, init=X[:5]))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda w: chunked(w, 999),
        lambda w: dd.from_pandas(pd.Series(w), npartitions=4),
        lambda w: w.tolist(),
    ],
)
def test_weights_in_other_chunks(X, rng, wrap):
    weights = rng.random(len(X))
    model = KMeans(5, init=X[:5]).fit(chunked(X), sample_weight=wrap(weights))
    local = KMeans(5, init=X[:5]).fit(X, sample_weight=weights)
    np.testing.assert_allclose(model.cluster_centers_, local.cluster_centers_, rtol=1e-15)
    assert model.score(chunked(X), sample_weight=wrap(weights)) == pytest.approx(-local.inertia_)
    assert model.score(chunked(X), sample_weight=2) == pytest.approx(2 * local.score(X))


def test_a_frame_from_parquet(X, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(row=range(len(X)))
    frame["w"] = frame["row"] % 3
    dd.from_pandas(frame, npartitions=5).to_parquet(tmp_path)
    lazy = dd.read_parquet(tmp_path)
    lazy, frame = lazy[lazy["row"] >= 700], frame[700:]  # which empties the first partition
    names = list("abcdef")
    model = KMeans(5, init=X[:5]).fit(lazy[names], sample_weight=lazy["w"])
    local = KMeans(5, init=X[:5]).fit(frame[names], sample_weight=frame["w"])
    assert model.feature_names_in_.tolist() == names
    np.testing.assert_array_equal(model.labels_.compute(), local.labels_)
    for labels in (model.labels_, model.predict(lazy[names])):
        np.testing.assert_array_equal(lazy.assign(label=labels).compute()["label"], local.labels_)
    with pytest.raises(ValueError, match="same order"):
        model.predict(lazy[names[::-1]])


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.int16])
def test_using_a_model(X, metric, dtype):
    X = (X * 5).astype(dtype)
    model, rows = KMeans.from_centers(X[:5], metric=metric), chunked(X, widths=4)
    expected = [model.predict(X), model.transform(X)]
    lazy = [model.predict(rows), model.transform(rows)]
    expected += assign(X, X[:5], return_distances=True, metric=metric)
    lazy += assign(rows, X[:5], return_distances=True, metric=metric)
    assert model.score(rows) == pytest.approx(model.score(X), rel=1e-13)
    model.cluster_centers_[:] = 1  # too late for what was asked before
    for result, local in zip(lazy, expected, strict=True):
        assert (result.shape, result.dtype) == (local.shape, local.dtype)
        assert_close(result.compute(), local, rtol=3e-7)


def test_a_model_that_standardizes(X):
    model = KMeans.from_centers(X[:5])
    model.scaling_ = X.mean(0), X.std(0)
    expected = costs((X - X.mean(0)) / X.std(0), X[:5])
    np.testing.assert_allclose(model.transform(chunked(X)).compute() ** 2, expected)
    assert model.score(chunked(X)) == pytest.approx(-expected.min(1).sum())


def test_a_fitted_model_saves_and_pickles(X, tmp_path):
    model = KMeans(5, random_state=0).fit(chunked(X))
    model.save(tmp_path / "model.npz")
    for copy in (kmeans_core.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), model.labels_.compute())


# Bad input


def _unreadable():
    def fail(block):
        raise AssertionError("a chunk was computed")

    return da.zeros((100, 3), chunks=(50, 3)).map_blocks(fail, meta=np.empty((0, 0)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X: kmeans(X, 2, metric="manhattan"), "cannot be fitted on Dask"),
        (lambda X: kmeans(X, 2, refine=True), "refine=True cannot run on Dask"),
        (lambda X: kmeans(X, 2, init=np.zeros((2, 4))), "number of features"),
        (lambda X: kmeans(X, 101), "n_samples=100"),
        (lambda X: kmeans(X, 2, max_samples=1), "max_samples=1"),
        (lambda X: kmeans(X[:, 0], 2), "Expected 2D"),
        (lambda X: kmeans(X[:0], 2), "0 sample"),
        (lambda X: kmeans(X.astype(complex), 2), "Complex"),
        (lambda X: kmeans(X, 2, sample_weight=da.ones(99)), r"expected \(100,\)"),
        (lambda X: kmeans(dask.delayed(X), 2), "array or DataFrame"),
        (lambda X: assign(X, np.eye(3), out=np.empty(100, np.int32)), "out cannot"),
        (lambda X: assign(X, np.eye(3) * np.nan), "centers contains NaN"),
        (lambda X: kmeans_core.kmeans_plusplus(X, 2), "load all of it"),
        (lambda X: kmeans_core.MiniBatchKMeans(2).fit(X), "load all of it"),
    ],
)
def test_refusals_compute_nothing(call, message):
    with pytest.raises(ValueError, match=message):
        call(_unreadable())


@pytest.mark.parametrize("init", ["k-means++", "random", np.eye(6)])
def test_the_first_bad_value_is_named(X, init):
    X[2100, 4], X[2999, 0] = np.nan, np.inf
    with pytest.raises(ValueError, match=r"NaN .* row 2100, column 4"):
        kmeans(chunked(X), 6, init=init)


def test_bad_values_when_using_a_model(X):
    model = KMeans.from_centers(pd.DataFrame(X[:3], columns=list("abcdef")))
    X[2100, 4] = np.nan
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")), npartitions=3)
    with pytest.raises(ValueError, match="row 2100, column 4"):
        assign(chunked(X), X[:3]).compute()
    with pytest.raises(ValueError, match="row 2100, column 'e'"):
        model.score(frame)
    with pytest.raises(ValueError, match=r"partition 2.* row 100, column 'e'"):
        model.predict(frame).compute()


def test_bad_weights_and_ranges(X):
    weights = np.ones(len(X))
    weights[[1500, 2500]] = -1
    with pytest.raises(ValueError, match=r"-1\.0 at row 1500"):
        kmeans(chunked(X), 3, sample_weight=chunked(weights))
    with pytest.raises(ValueError, match="all zero"):
        kmeans(chunked(X), 3, sample_weight=da.zeros(len(X)))
    with pytest.raises(ValueError, match="not all zero"):
        kmeans(chunked(X * 0), 3, metric="cosine")
    with pytest.raises(ValueError, match="too large"):
        kmeans(chunked(X * 1e164), 3)


def test_local_work_does_not_import_dask():
    code = "import sys, kmeans_core as k; k.kmeans([[1], [2]], 2, init='k-means||'); "
    code += "k.KMeans(1).fit([[1]]).predict([[1]]); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-P", "-c", code], check=True)


# Blocks that are not as declared

EVERY_CALL = {
    "fit": lambda X: kmeans(X, 3),
    "fit from centres": lambda X: kmeans(X, 6, init=np.eye(6)),
    "sample": lambda X: kmeans(X, 3, max_samples=100),
    "assign": lambda X: assign(X, np.eye(6), return_distances=True)[1].compute(),
    "predict": lambda X: KMeans.from_centers(np.eye(6)).predict(X).compute(),
    "transform": lambda X: KMeans.from_centers(np.eye(6)).transform(X).compute(),
    "score": lambda X: KMeans.from_centers(np.eye(6)).score(X),
}
every_call = pytest.mark.parametrize("call", EVERY_CALL.values(), ids=list(EVERY_CALL))


def misdeclared(array, change):
    return array.map_blocks(change, meta=array._meta)


@every_call
@pytest.mark.parametrize("widths", [6, 3])
def test_blocks_of_another_shape(X, call, widths):
    for change in (
        lambda block: block[:, :2],
        lambda block: np.tile(block, 2),
        lambda block: block[1:],
        lambda block: np.tile(block, (2, 1)),
        lambda block: block[:, 0],
        lambda block: block[..., None],
        lambda block: block.sum(),
        lambda block: block if len(block) else np.ones((1, widths)),
    ):
        with pytest.raises(ValueError, match=r"of X has shape .* declares"):
            call(misdeclared(chunked(X, widths=widths), change))


@pytest.mark.parametrize("change", [lambda w: w[1:], lambda w: np.tile(w, 2), np.atleast_2d])
def test_weights_in_blocks_of_another_shape(X, change):
    with pytest.raises(ValueError, match=r"of sample_weight has shape .* declares"):
        kmeans(chunked(X), 3, sample_weight=misdeclared(da.ones(len(X), chunks=999), change))


def test_blocks_whose_length_changes(X):
    reads = itertools.count(1)
    rows = chunked(X, -1)
    rows = rows.map_blocks(lambda b: b[next(reads) :], chunks=((np.nan,), (6,)), meta=X[:0])
    with pytest.raises(ValueError, match="2998 rows, but had 2999"):
        kmeans(rows, 3)


@every_call
@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_blocks_of_a_wider_dtype(X, call, dtype):
    with pytest.raises(ValueError, match=f"holds {dtype.__name__} values.* declares float32"):
        call(misdeclared(chunked(X.astype(np.float32)), lambda block: block.astype(dtype)))


@pytest.mark.parametrize(("declared", "real"), [("f8", "f4"), ("f4", "i2"), ("i8", "f8")])
def test_blocks_of_a_dtype_that_loses_nothing(X, declared, real):
    X = X.round().astype(declared)
    rows = misdeclared(chunked(X), lambda block: block.astype(real) if len(block) > 700 else block)
    options = {"init": "k-means||", "random_state": 0}
    assert_same(kmeans(rows, 5, **options), kmeans(X, 5, **options))


@every_call
@pytest.mark.filterwarnings("ignore:X has feature names")
def test_partitions_with_other_columns(X, call):
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")), npartitions=3)
    for change in (
        lambda part: part.iloc[:, :2],
        lambda part: part.assign(g=1),
        lambda part: part.rename(columns={"a": "g"}),
        lambda part: part["a"],
    ):
        with pytest.raises(ValueError, match=r"Partition \d of X .* declares the columns"):
            call(frame.map_partitions(change, meta=frame._meta, enforce_metadata=False))


def test_partitions_with_columns_in_another_order(X):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    parts = [frame[:1000], frame.iloc[1000:, ::-1]]
    lazy = dd.from_map(lambda at: parts[at], [0, 1], meta=frame[:0], enforce_metadata=False)
    assert_same(kmeans(lazy, 5, init=X[:5]), kmeans(X, 5, init=X[:5]))


# Rows without a fixed order

NO_ORDER = "change order between computations.* frame.persist()"
KEYS = pd.DataFrame({"key": range(50), "extra": 1.0})
SHUFFLES = {
    "merge": lambda F: F.merge(dd.from_pandas(KEYS, npartitions=4), on="key", broadcast=False),
    "broadcast": lambda F: F.merge(dd.from_pandas(KEYS, npartitions=2), on="key", broadcast=True),
    "small left side": lambda F: dd.from_pandas(KEYS, npartitions=1).merge(F, on="key"),
    "shuffle": lambda F: F.shuffle("key"),
    "staged": lambda F: F.shuffle("key", max_branch=2),
    "set_index": lambda F: F.set_index("key"),
    "sort_values": lambda F: F.sort_values("key"),
    "drop_duplicates": lambda F: F.drop_duplicates(split_out=3),
}
shuffles = pytest.mark.parametrize("shuffle", SHUFFLES.values(), ids=list(SHUFFLES))


@pytest.fixture
def table(rng):
    """Only the rows near 0 have weight, and `group` is the label from centres at 0 and 8."""
    group = rng.integers(2, size=2000)
    x, key = rng.normal(8 * group, 0.1), rng.integers(50, size=2000)
    return pd.DataFrame({"x": x, "w": 1.0 - group, "group": group, "key": key})


def assert_lines_up(F, table):
    mean = kmeans(F[["x"]], 1, sample_weight=F.w).centers.item()
    assert mean == pytest.approx(np.average(table.x, weights=table.w))
    model = KMeans(2, init=[[0], [8]]).fit(F[["x"]])
    np.testing.assert_array_equal(model.labels_.compute(), F.group.compute())
    return model


def assert_needs_a_fixed_order(F, table):
    model = KMeans(2, init=[[0], [8]]).fit(F[["x"]])
    local = KMeans(2, init=[[0], [8]]).fit(table[["x"]])
    np.testing.assert_allclose(model.cluster_centers_, local.cluster_centers_)
    assert model.score(F[["x"]], sample_weight=2) == pytest.approx(-2 * local.inertia_)
    for call in (
        lambda: kmeans(F[["x"]], 1, sample_weight=F.w),
        lambda: kmeans(F[["x"]], 1, sample_weight=F.w, max_samples=100),
        lambda: kmeans(F[["x"]], 1, sample_weight=table.w),
        lambda: kmeans(F[["x"]].values, 1, sample_weight=F.w.values),
        lambda: kmeans(da.ones((len(table), 1)), 1, sample_weight=F.w),
        lambda: model.score(F[["x"]], sample_weight=F.w),
        lambda: model.labels_.compute(),
        lambda: model.predict(F[["x"]]),
        lambda: model.transform(F[["x"]]),
        lambda: assign(F[["x"]].to_dask_array(lengths=True) + 1, [[0], [8]]),
    ):
        with pytest.raises(ValueError, match=NO_ORDER):
            call()
    F = F.persist()
    labelled = F.assign(label=assert_lines_up(F, table).labels_).compute()
    assert labelled.label.tolist() == labelled.group.tolist()


@shuffles
@pytest.mark.parametrize("method", ["disk", "tasks"])
def test_a_shuffled_frame_on_threads(table, shuffle, method):
    with dask.config.set({"scheduler": "threads", "dataframe.shuffle.method": method}):
        assert_needs_a_fixed_order(shuffle(dd.from_pandas(table, npartitions=4)), table)


@pytest.mark.parametrize(
    "step",
    [
        lambda F: F[F.key >= 0].repartition(npartitions=3),
        lambda F: F.merge(KEYS, on="key"),
        lambda F: F.assign(w=F.w / F.w.mean()),
        lambda F: dd.concat([F, F]),
    ],
    ids=["repartition", "merge with a local table", "reduction", "concat"],
)
def test_a_frame_that_keeps_its_order(table, step, tmp_path):
    dd.from_pandas(table, npartitions=8).to_parquet(tmp_path)
    assert_lines_up(step(dd.read_parquet(tmp_path)), table)


def test_shuffled_rows_that_cannot_be_held(table, monkeypatch):
    monkeypatch.setattr(shards_module, "MEMORY_LIMIT", 1000)
    rows = dd.from_pandas(table, npartitions=4).shuffle("key")[["x"]]
    with pytest.raises(ValueError, match=NO_ORDER):
        kmeans(rows, 2)
    result = kmeans(rows, 2, max_samples=100, random_state=0)
    assert result.inertia == pytest.approx(costs(table[["x"]].values, result.centers).min(1).sum())


# Local schedulers


def _counting(X, reads):
    return chunked(X, 1000).map_blocks(lambda block: reads.append(1) or block, meta=X[:0])


def test_rows_are_read_once_and_bounds_last(X, monkeypatch):
    reads, sweeps = [], []
    monkeypatch.setattr(
        Shard, "_assign", lambda *a, real=Shard._assign: sweeps.append(1) or real(*a)
    )
    with dask.config.set(scheduler="threads"):
        result = kmeans(_counting(X, reads), 5, init=X[:5], max_iter=6, tol=0)
    assert (len(reads), len(sweeps), result.n_iter) == (3, 3 * 7, 6)


def test_rows_that_do_not_fit_are_read_at_each_pass(X, monkeypatch):
    """Every shard is new at every question, as after the loss of all workers."""
    monkeypatch.setattr(shards_module, "MEMORY_LIMIT", X.nbytes)
    far = np.vstack([X[:4], X[:2] + 1000])
    for init in ("k-means||", far):
        reads, options = [], {"init": init, "random_state": 0, "max_iter": 5, "history": True}
        result, local = kmeans(_counting(X, reads), 6, **options), kmeans(X, 6, **options)
        assert len(reads) > 3 * 6
        assert_same(result, local)
        assert [s.n_moved for s in result.history] == [s.n_moved for s in local.history]


# Worker processes


@contextmanager
def two_workers():
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            env={"OMP_NUM_THREADS": "4"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def shared_workers():
    with two_workers() as client:
        yield client


@pytest.fixture(params=["short passes", "long passes"])
def passes(request, monkeypatch):
    monkeypatch.setattr(shards_module, "_SHORT_PASS_SECONDS", 60 * ("short" in request.param))


@pytest.fixture
def client(shared_workers, passes):
    with dask.config.set(scheduler=shared_workers):
        yield shared_workers


@pytest.fixture
def own_client(passes):
    # By name: a worker that is restarted inherits the settings, and a client cannot be pickled.
    with two_workers() as client, client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


def _shards_here(dask_worker):
    shards = [value for value in dask_worker.data.values() if isinstance(value, Shard)]
    return [
        (shard._step, shard._engine and shard._engine._prepared.team.threads) for shard in shards
    ]


def _leftovers(dask_worker):
    return len(dask_worker.data) + sum(type(each) is Shard for each in gc.get_objects())


def assert_workers_empty(client):
    deadline = time.monotonic() + 20
    while any((left := client.run(_leftovers)).values()) or client.who_has():
        assert time.monotonic() < deadline, left
        time.sleep(0.02)


def by_value(function):
    """Workers cannot import this module."""
    return type(function)(function.__code__, {"Shard": Shard, "gc": gc, "__name__": "__main__"})


_shards_here, _leftovers = by_value(_shards_here), by_value(_leftovers)


def test_a_fit_on_workers(client, rng):
    X = blobs(rng, 40_000, 8, 20).astype(np.float32)
    options = {"init": "k-means||", "random_state": 0, "max_iter": 4, "tol": 0}
    seen = []

    def look(state):
        seen.append([shard for held in client.run(_shards_here).values() for shard in held])

    result = kmeans(chunked(X, 4000), 30, callback=look, **options)
    assert_workers_empty(client)
    assert_same(result, kmeans(X, 30, **options))
    for iteration, shards in enumerate(seen):
        # Work stealing may leave a stale copy of a shard behind.
        assert shards.count((iteration + 1, 1)) >= 10
    assert len(seen) == 5


def test_an_error_frees_the_workers(client, X):
    X[2100, 4] = np.nan
    frame = dd.from_pandas(pd.DataFrame(X), npartitions=3)
    with pytest.raises(ValueError, match="row 2100, column 4") as kept:
        kmeans(frame, 3)
    assert_workers_empty(client)
    assert kept.tb is not None


def test_persisted_rows_outlive_the_fit(client, X):
    rows = chunked(X).persist()
    model = KMeans(5, init=X[:5], max_iter=2).fit(rows)
    assert model.score(rows) == pytest.approx(-model.inertia_)
    np.testing.assert_array_equal(model.labels_.compute(), model.predict(X))


@pytest.mark.parametrize("name", ["merge", "set_index"])
def test_a_shuffled_frame_on_workers(shared_workers, table, name):
    with shared_workers.as_current(), dask.config.set(scheduler=shared_workers):
        assert_needs_a_fixed_order(SHUFFLES[name](dd.from_pandas(table, npartitions=4)), table)


def test_blocks_of_another_shape_on_workers(client, X):
    with pytest.raises(ValueError, match=r"of X has shape .* declares"):
        kmeans(misdeclared(chunked(X), lambda block: block[:, :2]), 3)


def test_a_fit_inside_a_task(client, X):
    def fit():
        with distributed.worker_client() as inner, dask.config.set(scheduler=inner):
            return kmeans(da.from_array(X, (1000, -1)), 5, init=X[:5], max_iter=2).centers

    centers = client.submit(fit).result(timeout=30)
    np.testing.assert_allclose(centers, kmeans(X, 5, init=X[:5], max_iter=2).centers, rtol=1e-15)


def test_a_killed_worker_does_not_change_the_answer(own_client, X):
    client = own_client
    options = {"init": X[:9], "max_iter": 6, "tol": 0, "history": True}

    def kill(state):
        if state.iteration == 2:
            held = client.run(_shards_here)
            victim = max(held, key=lambda worker: len(held[worker]))
            pid = client.run(os.getpid)[victim]
            threading.Timer(0.003, psutil.Process(pid).kill).start()  # within the next pass

    before = set(client.nthreads())
    result, local = kmeans(chunked(X), 9, callback=kill, **options), kmeans(X, 9, **options)
    assert before - set(client.nthreads())
    assert_same(result, local)
    assert [s.n_moved for s in result.history] == [s.n_moved for s in local.history]
    assert_workers_empty(client)


@pytest.mark.filterwarnings("error::UserWarning")
def test_rows_that_a_sample_misses_fill_its_empty_clusters():
    X = da.from_array(np.r_[np.zeros(9999), 1][:, None], chunks=3000)
    result = kmeans(X, 2, max_samples=512, random_state=0)
    assert (result.inertia, np.bincount(result.labels.compute()).tolist()) == (0, [9999, 1])


def test_a_frame_of_centres_is_matched_by_name():
    X = dd.from_pandas(pd.DataFrame({"a": [0.0, 1, 9, 10], "b": [20.0, 21, 1, 2]}), npartitions=2)
    centers = pd.DataFrame({"b": [20.0, 1], "a": [0.0, 9]})
    for labels in assign(X, centers), kmeans(X, 2, init=centers).labels:
        assert labels.compute().tolist() == [0, 0, 1, 1]
