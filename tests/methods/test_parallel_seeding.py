"""init="k-means||"."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from reference import assert_consistent, blobs, costs, problems

from kmeans_core import info, kmeans
from kmeans_core._core.data import read_data
from kmeans_core._data.options import Options
from kmeans_core._methods import parallel_seeding as parallel_seeding_module
from kmeans_core._methods.parallel_seeding import ROUNDS, Part, draw_by_mass, draw_candidates

INIT = {"init": "k-means||", "random_state": 0}


def parts_of(X, weights=None, cuts=(), **options):
    """A way to ask the parts of X between the cuts."""
    options, parts = Options(**options), []
    for rows in np.split(np.arange(len(X)), cuts):
        data = read_data(X[rows], options)
        data.first_row = int(rows[0])
        parts.append(Part(data, None if weights is None else weights[rows], options))
    return lambda question: [question(part) for part in parts]


def test_draws_follow_the_running_sum(rng):
    X, weights = rng.normal(size=(300, 2)), rng.integers(3, size=300).astype(float)
    weights[40:200] = weights[0] = weights[-1] = 0
    uniforms = np.append(rng.random(200), [0, 1 - 2.0**-53])
    drawn = weights.cumsum().searchsorted(uniforms * weights.sum(), "right")
    rows, values = draw_by_mass(parts_of(X, weights, [1, 50, 120, 299]), Part.masses, uniforms)
    assert rows.tolist() == list(dict.fromkeys(drawn.tolist()))
    np.testing.assert_array_equal(values, X[rows])


@pytest.mark.parametrize(("metric", "p"), [("euclidean", 2), ("manhattan", 1)])
def test_candidates_stand_for_their_nearest_rows(rng, monkeypatch, metric, p):
    monkeypatch.setattr(parallel_seeding_module, "_BLOCK_VALUES", 0)
    X, weights = blobs(rng, 40_000, 3, 10), rng.integers(3, size=40_000).astype(float)
    whole, split = (
        draw_candidates(parts_of(X, weights, cuts, metric=metric), 10, np.random.RandomState(0), 0)
        for cuts in ([], [7, 20_000])
    )
    candidates, shares = whole
    assert {*map(tuple, candidates)} <= {*map(tuple, X[weights > 0])}
    nearest = costs(X, candidates, p).argmin(1)
    np.testing.assert_array_equal(shares, np.bincount(nearest, weights))
    np.testing.assert_equal(split, whole)


@pytest.mark.filterwarnings("ignore:Number of distinct")
@given(problems(most_rows=900))
def test_any_data_gets_a_start_without_empty_clusters(problem):
    X, k, weights = problem
    result = kmeans(X, k, sample_weight=weights, history=True, max_iter=2, **INIT)
    assert_consistent(X, result, weights)
    distinct = np.unique((X if weights is None else X[weights > 0]).astype(float), axis=0)
    assert len(np.unique(result.history[0].centers, axis=0)) == min(k, len(distinct))


def test_passes_do_not_grow_with_k(rng, monkeypatch):
    passes, real = [], parallel_seeding_module.label_rows
    monkeypatch.setattr(
        parallel_seeding_module, "label_rows", lambda *a: passes.append(1) or real(*a)
    )
    kmeans(rng.normal(size=(10_000, 8)), 1000, max_iter=1, **INIT)
    assert len(passes) == 1 + ROUNDS


def test_rows_at_very_different_scales_all_get_a_centre():
    X = np.repeat(1000.0 ** np.arange(30), 3)[:, None]
    assert kmeans(X, 30, history=True, **INIT).history[0].inertia == 0


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
def test_fewer_distinct_rows_than_clusters(rng, metric):
    X = rng.normal(size=(4, 3)).astype(np.float32)[rng.integers(4, size=5000)]
    with pytest.warns(Warning, match="only 4 distinct rows"):
        result = kmeans(X, 2000, metric=metric, **INIT)
    assert result.n_iter <= 2
    assert result.inertia < 1e-10


def test_sparse_rows_get_the_dense_start(rng):
    X = blobs(rng, 2000, 30, 8) * (rng.random((2000, 30)) < 0.2)
    dense, sparse = (kmeans(rows, 8, **INIT) for rows in (X, scipy.sparse.csr_array(X)))
    np.testing.assert_array_equal(sparse.labels, dense.labels)


def test_as_good_as_kmeans_plusplus(rng):
    ratios = []
    for d, k, spread in (2, 30, 20), (10, 40, 3), (30, 10, 1):
        X = blobs(rng, 4000, d, k, spread)
        parallel, plain = (
            np.mean([kmeans(X, k, init=init, random_state=seed).inertia for seed in range(15)])
            for init in ("k-means||", "k-means++")
        )
        ratios.append(parallel / plain)
    assert np.mean(ratios) < 1.01


FINGERPRINT = """
import hashlib, numpy as np, kmeans_core
X = np.random.default_rng(0).integers(1000, size=(20000, 20)) / 7
result = kmeans_core.kmeans(X, 50, init="k-means||", random_state=0, max_iter=1, n_threads=3)
print(hashlib.sha256(result.centers).hexdigest())
"""


@pytest.mark.parametrize("build", info()["available_instruction_sets"])
def test_the_same_bits_on_any_threads_and_instruction_set(build):
    X = np.random.default_rng(0).integers(1000, size=(20000, 20)) / 7
    here = kmeans(X, 50, max_iter=1, n_threads=1, **INIT)
    command, env = (
        [sys.executable, "-P", "-c", FINGERPRINT],
        {**os.environ, "KMEANS_CORE_ISA": build},
    )
    there = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert there.strip() == hashlib.sha256(here.centers).hexdigest()
