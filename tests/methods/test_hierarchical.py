"""algorithm="hierarchical", and the other users of its short lists."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import SHAPES, assert_consistent, blobs, peak_memory, picker

import kmeans_core
from kmeans_core import KMeans, MiniBatchKMeans, assign, kmeans

K = 260


def fit(X, k=K, **options):
    return kmeans(X, k, **{"algorithm": "hierarchical", "random_state": 0, **options})


def bits(result):
    return result.centers.tobytes(), result.labels.tobytes(), result.inertia, result.n_iter


@pytest.fixture(scope="module")
def X():
    return blobs(np.random.default_rng(0), 5000, 24, 400, spread=1.2).astype(np.float32)


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@settings(max_examples=max(40, settings().max_examples // 5))
@given(st.integers(0, 2**32 - 1))
def test_any_rows_and_options_give_exact_labels_and_the_same_bits(seed):
    rng = np.random.default_rng(seed)
    pick = picker(rng)
    n, d = pick(K, 300, 1000, 2500), pick(1, 2, 3, 5, 8, 17, 33, 70)
    X = SHAPES[pick(*sorted(SHAPES))](rng, n, d)
    dtype = pick("f8", "f4", "f2", "u1")
    X = (X if dtype in ("f8", "f4") else np.clip(abs(X) * 9, 0, 255)).astype(dtype)
    X[0, 0] = 1
    weights = pick(
        None, None, rng.integers(9, size=n) * rng.lognormal(size=n) + (np.arange(n) == 0)
    )
    options = {
        "sample_weight": weights,
        "metric": pick("euclidean", "euclidean", "cosine"),
        "max_iter": pick(1, 3),
        "max_samples": pick(None, None, max(K, n // 2)),
        "init": pick("k-means++", "k-means++", "random"),
        "n_init": pick(1, 1, 2),
    }
    result = fit(X, n_threads=1, **options)
    assert bits(fit(np.asfortranarray(X), n_threads=3, history=True, **options)) == bits(result)
    if options["metric"] == "cosine":
        assert_array_equal(result.labels, assign(X, result.centers, metric="cosine"))
        assert_allclose(np.linalg.norm(result.centers, axis=1), 1, rtol=1e-6)
        return
    assert_consistent(X, result, weights)
    counted = slice(None) if weights is None else weights > 0
    distinct = len(np.unique(X[counted].astype(np.float64), axis=0))
    assert len(np.unique(result.labels[counted])) == min(K, distinct)


@pytest.mark.parametrize("build", kmeans_core.info()["available_instruction_sets"])
def test_every_build_gives_the_same_bits(build, X, tmp_path):
    code = """
import sys, numpy as np, kmeans_core as kc
X = np.load(sys.argv[1])
print([
    kc.kmeans(X, 260, algorithm="hierarchical", random_state=0).inertia,
    kc.kmeans(X.round(), 260, algorithm="hierarchical", random_state=0, metric="cosine").inertia,
    kc.BisectingKMeans(40, random_state=0).fit(X).inertia_,
])"""
    np.save(tmp_path / "X.npy", X)
    printed = subprocess.check_output(
        [sys.executable, "-P", "-c", code, tmp_path / "X.npy"],
        env={**os.environ, "KMEANS_CORE_ISA": build},
        text=True,
    )
    here = [
        fit(X).inertia,
        fit(X.round(), metric="cosine").inertia,
        kmeans_core.BisectingKMeans(40, random_state=0).fit(X).inertia_,
    ]
    assert printed.strip() == str(here)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_it_beats_a_flat_fit_and_more_rounds_gain(X, metric):
    inertias = [fit(X, metric=metric, **o).inertia for o in ({"max_iter": 1}, {}, {"refine": True})]
    assert inertias == sorted(inertias, reverse=True)
    assert inertias[1] < kmeans(X, K, metric=metric, random_state=0).inertia


@pytest.mark.parametrize("name", ["sift10k", "letter", "birch1", "cities500"])
def test_it_is_near_a_flat_fit_on_real_rows(shared, name):
    X = np.load(shared / "data" / f"{name}.npz")["X"][:40_000]
    assert fit(X, 512).inertia < 1.03 * kmeans(X, 512, random_state=0).inertia


def test_weights_act_as_repeats_and_zero_as_absence(X, rng):
    weights = rng.integers(4, size=len(X))
    result = fit(X, sample_weight=weights)
    assert_allclose(result.inertia, fit(np.repeat(X, weights, axis=0)).inertia, rtol=0.04)
    assert_array_equal(
        result.centers, fit(X[weights > 0], sample_weight=weights[weights > 0]).centers
    )


def test_fill_values_take_one_centre_each(X):
    spoilt = X.copy()
    spoilt[[5, 900], [0, 3]] = 9.96921e36
    assert fit(spoilt).inertia < 1.03 * fit(X).inertia


def test_few_clusters_get_the_flat_fit(X):
    assert bits(fit(X, 20)) == bits(kmeans(X, 20, random_state=0))


def test_watching(X, capsys):
    result = fit(X, history=True, verbose=1)
    assert "Round" in capsys.readouterr().err
    assert [state.iteration for state in result.history] == list(range(result.n_iter + 1))
    assert result.history[0].n_moved == len(X)
    assert result.inertia <= result.history[-1].inertia * (1 + 1e-6)
    stopped = fit(X, callback=lambda state: state.iteration == 1)
    assert (stopped.n_iter, stopped.stop_reason) == (1, "callback")


def test_given_centres_are_the_start(X):
    flat = kmeans(X, K, random_state=0)
    result = fit(X, init=flat.centers, history=True)
    assert_array_equal(result.history[0].centers, flat.centers)
    assert result.inertia < flat.inertia


def test_the_estimator_a_memory_map_and_saving(X, tmp_path):
    np.save(tmp_path / "X.npy", X)
    model = KMeans(K, algorithm="hierarchical", random_state=0)
    model.fit(np.load(tmp_path / "X.npy", mmap_mode="r")).save(tmp_path / "model")
    assert_array_equal(kmeans_core.load(tmp_path / "model").cluster_centers_, fit(X).centers)


@pytest.mark.parametrize("row", [0, 4321])
def test_a_missing_value_is_named(X, row):
    X = X.copy()
    X[row, 2] = np.nan
    with pytest.raises(ValueError, match=f"NaN.*row {row}, column 2"):
        fit(X)


@pytest.mark.unsanitized
def test_memory_is_as_stated(rng):
    X = rng.normal(size=(200_000, 4)).astype(np.float32)
    peak = peak_memory(lambda: fit(X, 1000, max_iter=2, n_threads=2))
    assert peak < X.nbytes + 128 * len(X)


def test_mini_batches_and_refining_use_the_lists(X):
    flat = kmeans(X, K, random_state=0).inertia
    assert MiniBatchKMeans(K, random_state=0).fit(X).inertia_ < 1.02 * flat
    assert kmeans(X, K, random_state=0, refine=True).inertia < fit(X).inertia


@pytest.mark.parametrize("shape", ["groups apart", "heavy tails", "copies"])
def test_uneven_rows_get_their_share_of_centres(rng, shape):
    X = blobs(rng, 12_000, 32, K - 10, spread=20)
    if shape != "groups apart":
        X = rng.lognormal(0, 3, (12_000, 6))
    if shape == "copies":
        X = X[rng.zipf(1.1, len(X)) % len(X)]
    assert fit(X).inertia < 1.05 * kmeans(X, K, random_state=0).inertia


def test_outliers_a_poor_start_and_a_tail_that_batches_miss(rng):
    X = rng.normal(size=(30_000, 8))
    flat = kmeans(X[:5000], K, random_state=0).inertia
    assert fit(X[:5000], init=np.zeros((K, 8))).inertia < 1.03 * flat
    tailed = np.exp(1.5 * X)
    flat = kmeans(tailed, K, random_state=0).inertia
    assert MiniBatchKMeans(K, random_state=0).fit(tailed).inertia_ < 1.08 * flat
    X[:120] *= 1000
    assert fit(X).inertia < 1.03 * kmeans(X, K, random_state=0).inertia
