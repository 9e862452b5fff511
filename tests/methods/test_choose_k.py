"""choose_k, on groups whose number is known and against scikit-learn's scores."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from reference import assert_consistent, blobs, problems

from kmeans_core import choose_k
from kmeans_core._methods import choose_k as choose_module
from kmeans_core._methods import scan as scan_module

LABELLED = "s1 s2 s3 s4 a1 a2 a3 unbalance birch1 birch2 d31 r15 dim032 dim128"


@pytest.fixture
def X(rng):
    return 20 * np.eye(7, 8)[rng.integers(7, size=600)] + rng.normal(size=(600, 8))


@pytest.mark.parametrize("name", LABELLED.split())
def test_labelled_sets(shared, name):
    data = np.load(shared / "data" / f"{name}.npz")
    choice = choose_k(data["X"])
    assert (choice.k, choice.firm, choice.runners_up) == (len(set(data["labels"])), True, [])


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
    choice = choose_k(getattr(rng, draw)(size=(1500, d)) * np.arange(1, d + 1))
    assert (choice.k, choice.firm) == (1, False)


def test_a_tilted_or_weighted_gaussian_is_one_cluster(rng):
    X = rng.normal(size=(800, 4)) @ rng.normal(size=(4, 6))
    assert choose_k(X).k == choose_k(X, sample_weight=rng.random(800)).k == 1
    assert choose_k(X, sample_weight=np.where(abs(X[:, 0]) > X[:, 0].std(), 1, 0.01)).k > 1


@pytest.mark.parametrize("seed", range(3))
def test_long_tails_and_rounded_answers_get_a_small_weak_k(seed):
    rng = np.random.default_rng(seed)
    for X in rng.lognormal(size=(1000, 2)), rng.integers(1, 6, (1000, 2)):
        choice = choose_k(X)
        assert 2 <= choice.k <= 10
        assert not choice.firm
        ranked = sorted(choice.scores, key=choice.scores.get, reverse=True)
        assert [choice.k, *choice.runners_up] == ranked[:3]


def standardized(X):
    return (X - X.mean(0)) / np.where(X.std(0), X.std(0), 1)


@pytest.mark.parametrize(
    ("name", "ks"), [("wine", [3]), ("breast_cancer", [2]), ("digits", range(8, 13))]
)
def test_real_tables(name, ks):
    X = standardized(getattr(pytest.importorskip("sklearn.datasets"), f"load_{name}")().data)
    assert choose_k(X).k == choose_k(X, min_k=2).k
    assert choose_k(X).k in ks


def test_tutorial_tables(shared):
    seeds = np.loadtxt(shared / "examples/seeds_dataset.txt")[:, :7]
    mall = np.loadtxt(shared / "examples/Mall_Customers.csv", str, delimiter=",", skiprows=1)
    assert choose_k(standardized(seeds)).k in (2, 3)
    assert choose_k(mall[:, 3:].astype(float)).k == 5
    for name in "pendigits", "segment", "glass":
        assert 4 <= choose_k(standardized(np.load(shared / f"data/{name}.npz")["X"])).k <= 10


def test_few_rows(rng):
    melons = np.loadtxt(Path(__file__).parents[2] / "examples/melons.txt", skiprows=2)
    assert repr(choose_k(melons)) == "Choice(k=4, firm=False, runners_up=[5, 7], criterion='elbow')"
    for gap in 14 * np.eye(200)[0], np.ones(200):
        assert choose_k(rng.normal(size=(40, 200)) + np.outer(np.arange(40) % 2, gap)).k == 2
    three = rng.normal(size=(60, 2)) + np.repeat([[0, 0], [10, 0], [0, 10]], 20, axis=0)
    choice = choose_k(three, criterion="calinski_harabasz")
    assert (choice.k, choice.firm, max(choice.scores)) == (3, True, 12)


@pytest.mark.filterwarnings("error")
def test_groups_of_three_rows_count_only_if_very_clear(rng):
    choice = choose_k(30 * np.eye(16).repeat(3, axis=0) + rng.normal(size=(48, 16)))
    assert (choice.k, choice.firm) == (16, True)
    assert sum(choose_k(rng.normal(size=(12, 1))).firm for _ in range(50)) <= 5


@pytest.mark.filterwarnings("ignore:The best k")
@pytest.mark.parametrize("criterion", ["elbow", "silhouette", "calinski_harabasz"])
@pytest.mark.parametrize("spread", [0.5, 6])
def test_a_score_does_not_depend_on_the_range(rng, criterion, spread):
    X = blobs(rng, 300, 3, 26, spread)
    whole = choose_k(X, max_k=150, criterion=criterion, random_state=0).scores
    for ends in {"max_k": 5}, {"min_k": 4, "max_k": 25}, {"min_k": 30}:
        part = choose_k(X, criterion=criterion, random_state=0, **ends).scores
        assert part == {k: whole[k] for k in part}


def test_many_rows_are_searched_by_a_fixed_sample(X, monkeypatch):
    whole = choose_k(X)
    assert whole.inertias[7] == pytest.approx(whole.clustering.inertia)
    monkeypatch.setattr(choose_module, "_SEARCH_ROWS", 300)
    sampled = choose_k(X, random_state=1)
    assert sampled.scores == choose_k(X, random_state=2).scores != whole.scores
    assert sampled.clustering.inertia == pytest.approx(whole.clustering.inertia)
    assert sampled.inertias[7] == pytest.approx(whole.inertias[7], rel=0.1)
    assert choose_k(X, max_samples=len(X)).scores == whole.scores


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
    with pytest.warns(UserWarning, match="6 groups stand out. Raise max_k"):
        choose_k(np.add.outer(100 * np.arange(6), np.arange(10)).reshape(-1, 1), max_k=5)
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


def test_two_groups_that_bend_the_curve_little():
    iris = pytest.importorskip("sklearn.datasets").load_iris()
    choice = choose_k(iris.data)
    assert choice.k == 2
    assert len(set(choice.clustering.labels[iris.target == 0])) == 1
    assert choose_k(iris.data[iris.target == 1]).k == 1


@pytest.mark.parametrize("options", [{"metric": "manhattan"}, {"metric": "minkowski", "p": np.inf}])
@pytest.mark.parametrize("seed", range(3))
def test_uneven_steps_of_other_objectives_are_no_groups(options, seed):
    rng = np.random.default_rng(seed)
    skewed = choose_k(rng.lognormal(size=(300, 5)), **options)
    assert skewed.k < 20
    assert not skewed.firm
    X = rng.normal(size=(300, 3)) + 20 * np.eye(4, 3)[np.arange(300) % 4]
    choice = choose_k(X, **options)
    assert (choice.k, choice.firm) == (4, True)


def test_manhattan_does_not_count_outliers_as_groups(rng):
    noise = rng.normal(size=(600, 3))
    noise[:5] *= 60
    assert choose_k(noise + 20 * np.eye(4, 3)[np.arange(600) % 4], metric="manhattan").k == 4


def test_a_k_without_a_score_is_no_runner_up(rng):
    X = rng.normal(size=(400, 100)) * rng.lognormal(sigma=0.5, size=(400, 1))
    assert min(choose_k(X).scores.values()) == 0
    choice = choose_k(X, min_k=20)
    assert (choice.k, choice.runners_up) == (20, [])
