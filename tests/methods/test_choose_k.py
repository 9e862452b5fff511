"""choose_k, on groups whose number is known and against scikit-learn's scores."""

import numpy as np
import pytest
from hypothesis import given
from reference import assert_consistent, blobs, problems

from kmeans_core import choose_k
from kmeans_core._methods import scan as scan_module

LABELLED = [
    "s1",
    "s2",
    "s3",
    "s4",
    "a1",
    "a2",
    "a3",
    "unbalance",
    "birch1",
    "birch2",
    "d31",
    "r15",
    "dim032",
    "dim128",
]


@pytest.fixture
def X(rng):
    return 20 * np.eye(7, 8)[rng.integers(7, size=600)] + rng.normal(size=(600, 8))


@pytest.mark.parametrize("name", LABELLED)
def test_labelled_sets(shared, name):
    data = np.load(shared / "data" / f"{name}.npz")
    assert choose_k(data["X"]).k == len(set(data["labels"]))


def test_three_crosses():
    cross = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
    X = np.vstack([cross + np.array([x, 0]) for x in (0, 10, -10)])
    assert choose_k(X).k == choose_k(X.repeat(3, axis=0)).k == 3


@pytest.mark.parametrize("d", [5, 12, 60])
@pytest.mark.parametrize("k", [2, 6, 25])
def test_groups_of_unequal_size_and_spread(rng, d, k):
    groups = [
        rng.normal(20 * rng.normal(size=d), rng.uniform(0.5, 1.5), (rng.integers(30, 200), d))
        for _ in range(k)
    ]
    choice = choose_k(np.vstack(groups))
    assert choice.k == k == max(choice.scores, key=choice.scores.get)


@pytest.mark.parametrize("d", [1, 2, 3, 10])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_noise_is_one_cluster(rng, d, draw):
    assert choose_k(getattr(rng, draw)(size=(1500, d))).k == 1


@pytest.mark.parametrize("distinct", [1, 2, 5])
def test_repeated_rows(rng, distinct):
    choice = choose_k(rng.normal(size=(distinct, 3)).repeat(20, axis=0))
    assert (choice.k, choice.clustering.inertia) == (distinct, 0)


@pytest.mark.filterwarnings("ignore:The best k")
@given(problems(most_rows=400))
def test_any_rows_get_an_exact_and_reproducible_answer(problem):
    X, _, weights = problem
    one, three = (choose_k(X, max_k=12, sample_weight=weights, n_threads=n) for n in (1, 3))
    assert one.scores == three.scores
    assert len(one.clustering.centers) == one.k == max(one.scores, key=one.scores.get)
    assert_consistent(X, one.clustering, weights)


@pytest.mark.parametrize("criterion", ["silhouette", "calinski_harabasz"])
def test_scores_match_scikit_learn(X, criterion):
    score = getattr(pytest.importorskip("sklearn.metrics"), f"{criterion}_score")
    choice = choose_k(X, criterion=criterion, max_k=20)
    assert (choice.k, list(choice.scores)) == (7, list(range(2, 21)))
    assert choice.scores[7] == pytest.approx(score(X, choice.clustering.labels))


@pytest.mark.parametrize(
    "options",
    [
        {"metric": "manhattan"},
        {"metric": "cosine"},
        {"metric": "minkowski", "p": 3},
        {"max_samples": 300, "refine": True, "history": True, "random_state": 0},
    ],
    ids=str,
)
@pytest.mark.parametrize("criterion", ["elbow", "silhouette"])
def test_options(X, options, criterion):
    choice = choose_k(X, max_k=20, criterion=criterion, **options)
    assert (choice.k, len(choice.clustering.labels)) == (7, len(X))


def test_sparse_rows_and_rows_without_weight(X):
    scores = choose_k(X, max_k=9).scores
    sparse = pytest.importorskip("scipy.sparse").csr_array(X)
    assert choose_k(sparse, max_k=9).scores == pytest.approx(scores)
    weights = np.repeat([1, 0], len(X))
    padded = choose_k(np.vstack([X, X + 100]), max_k=9, sample_weight=weights)
    assert padded.scores == pytest.approx(scores)


def test_centres_that_do_not_fit_in_memory_are_found_again(X, monkeypatch):
    wanted = choose_k(X, max_k=30)
    monkeypatch.setattr(scan_module, "_KEPT_BYTES", 0)
    assert choose_k(X, max_k=30).clustering.inertia == pytest.approx(wanted.clustering.inertia)


def test_the_edge_is_reported(X, rng):
    with pytest.warns(UserWarning, match="edge of the search"):
        assert choose_k(X, max_k=7).k == 7
    with pytest.warns(UserWarning, match="beyond 128"):
        choose_k(blobs(rng, 6000, 10, 170, spread=10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_k": 5, "max_k": 4}, "max_k=4 is below 5"),
        ({"criterion": "bic"}, "must be one of"),
        ({"n_init": 3}, "no init or n_init"),
        ({"criterion": "calinski_harabasz", "metric": "manhattan"}, "compares variances"),
        ({"min_k": 700, "max_k": 800}, "too few distinct rows"),
    ],
)
def test_refusals(X, options, message):
    with pytest.raises(ValueError, match=message):
        choose_k(X, **options)


def test_a_valley_parts_two_groups_that_bend_the_curve_little():
    iris = pytest.importorskip("sklearn.datasets").load_iris()
    choice = choose_k(iris.data)
    assert choice.k == 2
    assert len(set(choice.clustering.labels[iris.target == 0])) == 1
    assert choose_k(iris.data[iris.target == 1]).k == 1
