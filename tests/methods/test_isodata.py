"""ISODATA: its thresholds, its defaults and its life as an estimator."""

import numpy as np
import pytest
from hypothesis import given
from reference import assert_nearest, blobs, costs, problems

from kmeans_core import ISODATA, load


@pytest.fixture
def X(rng):
    return blobs(rng, 1200, 6, 10, spread=12)


@pytest.mark.parametrize("guess", [5, 10, 20])
@pytest.mark.parametrize(
    "options",
    [{}, {"max_std": 2}, {"min_distance": 4}, {"max_std": 1.5, "min_distance": 5, "max_merges": 1}]
    + [{"metric": metric} for metric in ("manhattan", "cosine")],
    ids=str,
)
def test_finds_the_groups_from_half_or_double(X, guess, options):
    assert ISODATA(guess, random_state=0, **options).fit(X).n_clusters_ == 10


@pytest.mark.parametrize("name", ["s1", "s2", "a1", "a3", "unbalance", "d31", "r15", "dim128"])
def test_labelled_sets(shared, name):
    data = np.load(shared / "data" / f"{name}.npz")
    k = len(set(data["labels"]))
    assert [ISODATA(guess).fit(data["X"]).n_clusters_ for guess in (k // 2, 2 * k)] == [k, k]


def test_defaults_follow_the_units(X):
    small, large = (ISODATA(5, random_state=0).fit(X * scale) for scale in (2.0**-30, 2.0**30))
    np.testing.assert_array_equal(small.labels_, large.labels_)
    assert large.max_std_ == pytest.approx(small.max_std_ * 2.0**60)


def test_rows_without_groups_keep_the_guess(rng):
    assert ISODATA(6, random_state=0).fit(rng.random((2000, 3))).n_clusters_ == 6


def test_weak_groups_give_choose_ks_answer_near_the_guess():
    wine = pytest.importorskip("sklearn.datasets").load_wine().data
    wine = (wine - wine.mean(0)) / wine.std(0)
    assert ISODATA().fit(wine).n_clusters_ == 3
    assert 7 <= ISODATA(21).fit(wine).n_clusters_ <= 21


def test_wide_clusters_are_split_and_tiny_ones_dropped(rng):
    X = rng.random((2000, 2))
    model = ISODATA(1, max_std=0.08, min_distance=0).fit(X)
    assert max(X[model.labels_ == j].std(0).max() for j in range(model.n_clusters_)) <= 0.08
    assert ISODATA(1, max_std=0.08, max_rounds=1).fit(X).n_clusters_ == 2
    X[:3] += 50
    found = [ISODATA(2, max_std=1, min_size=size).fit(X).n_clusters_ for size in (3, 4)]
    assert found == [2, 1]


@given(problems(most_rows=400, most_clusters=20))
def test_thresholds_hold_on_any_rows(problem):
    X, k, weights = problem
    limit = float(X.astype(float).std())
    for options in ({}, {"min_size": 3, "max_std": limit / 2, "min_distance": limit}):
        model = ISODATA(k, random_state=0, **options).fit(X, sample_weight=weights)
        centers = model.cluster_centers_
        assert_nearest(X, centers, model.labels_)
        if len(centers) > 1:
            counted = model.labels_ if weights is None else model.labels_[weights > 0]
            assert np.bincount(counted, minlength=len(centers)).min() >= model.min_size_
            apart = costs(centers, centers)[np.triu_indices(len(centers), 1)] ** 0.5
            assert apart.min() >= model.min_distance_ * (1 - 1e-12)


def test_sparse_rows_and_saving(X, tmp_path):
    model = ISODATA(5, max_std=2).fit(pytest.importorskip("scipy.sparse").csr_array(X))
    model.save(tmp_path / "model.npz")
    loaded = load(tmp_path / "model.npz")
    assert (type(loaded), loaded.n_clusters_, loaded.min_distance_) == (ISODATA, 10, 3)
    np.testing.assert_array_equal(loaded.predict(X), model.labels_)


@pytest.mark.parametrize(
    "name", ["min_size", "max_std", "min_distance", "max_merges", "max_rounds"]
)
def test_bad_thresholds_are_named(X, name):
    with pytest.raises(ValueError, match=name):
        ISODATA(**{name: -1}).fit(X)


@pytest.mark.filterwarnings("ignore")
def test_scikit_learns_checks():
    checks = pytest.importorskip("sklearn.utils.estimator_checks")
    results = checks.check_estimator(ISODATA(), on_fail=None)
    failed = {result["check_name"] for result in results if result["status"] == "failed"}
    # As for scikit-learn's KMeans: shuffled, repeated rows change the draws and the row counts.
    assert not {name for name in failed if "sample_weight_equivalence" not in name}
