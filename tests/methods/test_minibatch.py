"""MiniBatchKMeans: exact labels, every cluster in use, the same bits, and true running means."""

import os
import subprocess
import sys

import dask.array
import numpy as np
import pytest
import scipy.sparse
import sklearn.cluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import assert_nearest, blobs, costs, problems

from kmeans_core import KMeans, MiniBatchKMeans, info


@pytest.fixture
def X(rng):
    return blobs(rng, 6000, 5, 12)


@given(
    problems(most_rows=1500, most_clusters=60),
    st.sampled_from([7, 100, 1024]),
    st.sampled_from(["k-means++", "random"]),
    st.sampled_from([2, 2, 1, "sparse"]),
)
@pytest.mark.filterwarnings("ignore:Number of distinct")
def test_exact_with_every_cluster_in_use_on_any_threads(problem, batch_size, init, kind):
    X, k, weights = problem
    held, p = (scipy.sparse.csr_array(X.astype(float)), 2) if kind == "sparse" else (X, kind)
    options = {"batch_size": batch_size, "init": init, "max_iter": 3, "metric": "minkowski", "p": p}
    one, three = (
        MiniBatchKMeans(k, random_state=0, n_threads=t, **options).fit(held, None, weights)
        for t in (1, 3)
    )
    assert_array_equal(one.cluster_centers_, three.cluster_centers_)
    weights = np.ones(len(X)) if weights is None else weights
    chosen = assert_nearest(X, one.cluster_centers_, one.labels_, p)
    assert_allclose(one.inertia_, chosen @ weights, rtol=1e-11)
    distinct = len(np.unique(X[weights > 0] + 0.0, axis=0))
    assert len(set(one.labels_[weights > 0])) == min(k, distinct)


FINGERPRINT = """
import hashlib, numpy as np, scipy.sparse, sys
sys.modules["sklearn"] = None  # not needed here, and slow to import
from kmeans_core import MiniBatchKMeans
rng, digest = np.random.default_rng(0), hashlib.sha256()
for d, dtype, options in [
    (2, "f8", {}), (13, "f4", {"tol": 1e-5}), (70, "u1", {}), (21, "f8", {"metric": "cosine"}),
    (6, "f8", {"metric": "manhattan"}), (40, None, {}),
]:
    X = rng.integers(1, 16, (5000, d)) * rng.integers(16, size=(5000, 1))
    X = scipy.sparse.csr_array(X * (X % 5 == 0) / 7) if dtype is None else (X / 1.1).astype(dtype)
    model = MiniBatchKMeans(
        40, random_state=0, reassignment_ratio=0.3, n_threads=int(sys.argv[1]), **options
    ).fit(X, sample_weight=rng.random(5000))
    for _ in range(5):
        model.partial_fit(X[:900])
    digest.update(model.cluster_centers_.tobytes() + repr(model.inertia_).encode())
print(digest.hexdigest())
"""


def test_the_same_bits_on_every_instruction_set(tmp_path):
    def fingerprint(name, threads):
        command = [sys.executable, "-c", FINGERPRINT, str(threads)]
        return subprocess.check_output(
            command, cwd=tmp_path, env=os.environ | {"KMEANS_CORE_ISA": name}
        )

    names = info()["available_instruction_sets"]
    assert len({fingerprint(names[0], 7), *map(fingerprint, names, (1, 2, 3))}) == 1


def test_inertia_is_as_good_as_scikit_learns(rng):
    X = blobs(rng, 8000, 8, 60, spread=2)
    ours, theirs = (
        sum(Estimator(40, random_state=seed).fit(X).inertia_ for seed in range(4))
        for Estimator in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    )
    assert ours < theirs


@pytest.mark.parametrize(
    "options", [{"metric": "cosine"}, {"metric": "manhattan"}, {"max_samples": 3000}]
)
def test_other_options_come_near_a_full_fit(rng, options):
    X = rng.lognormal(size=(8000, 3))  # skewed, so that means would not pass for medians
    full, batched = (
        E(3, init=X[:3], random_state=0, **options).fit(X) for E in (KMeans, MiniBatchKMeans)
    )
    assert batched.inertia_ < 1.03 * full.inertia_
    assert batched.score(X) == -batched.inertia_


def test_refine_improves_on_the_batches(X):
    plain, refined = (MiniBatchKMeans(30, random_state=0, refine=r).fit(X) for r in (False, True))
    assert refined.inertia_ < 0.99 * plain.inertia_


def test_stopping_rules(X):
    def fit(**options):
        return MiniBatchKMeans(12, batch_size=100, random_state=0, **options).fit(X)

    endless = fit(max_iter=3, max_no_improvement=None)
    assert (endless.n_steps_, endless.n_iter_, endless.stop_reason_) == (180, 3, "max_iter")
    default, settled = fit(), fit(tol=1e-3, max_no_improvement=None)
    assert (default.stop_reason_, settled.stop_reason_) == ("objective", "shift")
    assert default.n_iter_ == np.ceil(default.n_steps_ / 60)
    assert fit(max_no_improvement=0).n_steps_ == 2
    assert fit(stop="objective", tol=0.2).n_steps_ < default.n_steps_


def test_history_and_callback_see_each_step(X):
    model = MiniBatchKMeans(12, history=True, callback=lambda s: s.iteration == 5, random_state=0)
    model.fit(X)
    assert [state.iteration for state in model.history_] == list(range(6))
    assert (model.n_steps_, model.stop_reason_) == (5, "callback")
    assert_array_equal(model.history_[-1].centers, model.cluster_centers_)
    assert_allclose(model.history_[-1].inertia, model.inertia_, rtol=0.1)


def test_starts(X):
    seen = []

    def first_rows(X, k, random_state):
        seen.append(len(X))
        return X[:k]

    MiniBatchKMeans(4, init=first_rows, batch_size=50).fit(X)
    with pytest.warns(RuntimeWarning, match="init_size=2 should be larger"):
        MiniBatchKMeans(4, init=first_rows, init_size=2, n_init=1).fit(X)
    assert seen == [150, 150, 150, 12]


def test_a_dask_collection_is_refused(X):
    with pytest.raises(ValueError, match="Dask collection"):
        MiniBatchKMeans(3).fit(dask.array.from_array(X))


def test_without_labels(X):
    model = MiniBatchKMeans(12, random_state=0).fit(X)
    labels = model.labels_
    assert not hasattr(model.set_params(compute_labels=False).fit(X), "labels_")
    assert_array_equal(model.fit_predict(X), labels)


def test_the_one_distinct_row_of_a_memory_map_gets_a_cluster(tmp_path):
    X = np.memmap(tmp_path / "rows", np.uint8, "w+", shape=(200_000, 16))
    X[-1] = 1
    labels = MiniBatchKMeans(2, random_state=0).fit_predict(X)
    assert (labels == labels[-1]).sum() == 1


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_partial_fit_keeps_the_mean_of_all_rows_seen(X, rng, sparse, metric):
    def unit(rows):
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if metric == "cosine" else rows

    model = MiniBatchKMeans(6, init=X[:6], reassignment_ratio=0, metric=metric)
    centers, sums, counts = unit(X[:6]), np.zeros((6, 5)), np.zeros((6, 1))
    for batch in np.split(X, [500, 501, 2000]):
        weights = rng.random(len(batch))
        model.partial_fit(scipy.sparse.csr_array(batch) if sparse else batch, None, weights)
        members = np.eye(6)[costs(unit(batch), centers).argmin(1)].T * weights
        sums, counts = sums + members @ unit(batch), counts + members.sum(1, keepdims=True)
        centers = unit(sums / counts)
        assert_allclose(model.cluster_centers_, centers, atol=1e-12)
        assert_array_equal(model.labels_, model.predict(batch))
    assert model.n_steps_ == 4


def test_partial_fit_follows_scikit_learn_from_the_same_centres(X):
    models = [
        Estimator(6, init=X[:6], reassignment_ratio=0)
        for Estimator in (MiniBatchKMeans, sklearn.cluster.MiniBatchKMeans)
    ]
    for batch in np.split(X, 10):
        ours, theirs = (model.partial_fit(batch) for model in models)
        assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-12)
        assert_allclose(ours.inertia_, theirs.inertia_)


@pytest.mark.parametrize(("ratio", "in_use"), [(0.01, 3), (0, 2)])
def test_a_stream_moves_an_idle_centre(X, ratio, in_use):
    start = [X[0], X[1], [1e3] * 5]
    model = MiniBatchKMeans(3, init=start, reassignment_ratio=ratio, random_state=0)
    for batch in np.split(X, 20):
        model.partial_fit(batch)
    assert len(set(model.predict(X))) == in_use


def test_a_stream_keeps_a_small_far_cluster(X):
    X[0] = 1e6
    model = MiniBatchKMeans(4, random_state=0)
    for batch in np.split(X, 20):
        model.partial_fit(batch)
    assert_array_equal(model.transform(X[:1]).min(), 0)


def test_partial_fit_goes_on_from_a_fit_and_survives_a_bad_batch(X):
    model = MiniBatchKMeans(12, random_state=0).fit(X.astype("f4"))
    centers, before, n_steps = model.cluster_centers_, model.cluster_centers_.copy(), model.n_steps_
    for bad, cause in (np.full((2, 5), np.inf), "infinity"), (X[:, :4], "expecting 5 features"):
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(bad)
    model.partial_fit(X[:1])
    assert_array_equal(centers, before)
    assert (model.n_steps_, model.cluster_centers_.dtype) == (n_steps + 1, "f4")
    assert 0 < np.abs(model.cluster_centers_ - before).max() < 0.05
