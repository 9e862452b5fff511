"""History, callbacks, stopping rules and progress."""

import sys

import numpy as np
import pytest
from reference import blobs, costs

from kmeans_core import KMeans, MiniBatchKMeans, choose_k, kmeans


@pytest.fixture
def X(rng):
    return blobs(rng, 800, 3, 6, spread=1)


def test_history_is_lloyds_path(X):
    result = kmeans(X, 6, init=X[:6], tol=0, history=True)
    centers, labels = X[:6], np.full(len(X), -1)
    for number, state in enumerate(result.history):
        before, labels = labels, costs(X, centers).argmin(1)
        assert (state.iteration, state.n_moved) == (number, (labels != before).sum())
        np.testing.assert_allclose(state.centers, centers, atol=1e-12)
        assert state.inertia == pytest.approx(costs(X, centers).min(1).sum())
        centers = np.array([X[labels == j].mean(0) for j in range(6)])
    assert (result.stop_reason, result.n_iter) == ("labels", number)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"tol": 0}, "labels"),
        ({"tol": 0.01}, "shift"),
        ({"tol": 0.01, "stop": "objective"}, "objective"),
        ({"max_iter": 2}, "max_iter"),
        ({"callback": lambda state: state.iteration == 3}, "callback"),
        ({"n_init": 4, "tol": 0, "metric": "manhattan"}, "labels"),
    ],
)
def test_history_ends_in_the_result_and_changes_nothing(X, options, reason):
    watched = kmeans(X, 6, random_state=0, history=True, **options)
    plain = kmeans(X, 6, random_state=0, **options)
    assert watched.stop_reason == plain.stop_reason == reason
    assert plain.history is None
    last = watched.history[-1]
    assert (last.iteration, last.inertia) == (plain.n_iter, plain.inertia)
    np.testing.assert_array_equal(last.centers, plain.centers)


def test_objective_rule_stops_at_the_first_small_fall(X):
    result = kmeans(X, 6, init=X[:6], stop="objective", tol=0.01, history=True)
    values = np.array([state.inertia for state in result.history])
    falls = 1 - values[1:] / values[:-1]
    assert falls[-1] <= 0.01 < falls[:-1].min()


@pytest.mark.parametrize("when", [0, 2])
def test_callback_stops_every_start_with_true_labels(X, when):
    seen = []
    model = KMeans(6, n_init=5, random_state=0, callback=lambda s: seen.append(s) or s[0] == when)
    model.fit(X)
    assert (len(seen), model.n_iter_, model.stop_reason_) == (when + 1, when, "callback")
    np.testing.assert_array_equal(model.labels_, costs(X, seen[-1].centers).argmin(1))


@pytest.mark.parametrize(
    "model", [KMeans(6), KMeans(30, refine=True), MiniBatchKMeans(6, batch_size=50)], ids=repr
)
def test_no_state_can_be_written_to(X, model):
    def write(state):
        seen.append(state.iteration)
        with pytest.raises(ValueError, match="read-only"):
            state.centers.fill(0)

    seen = []
    model.set_params(random_state=0, callback=write, history=True).fit(X)
    assert seen == [state.iteration for state in model.history_] != []
    assert model.cluster_centers_.flags.writeable


def test_an_error_in_the_callback_reaches_the_caller(X):
    with pytest.raises(ZeroDivisionError):
        kmeans(X, 6, callback=lambda state: 1 / 0)


def test_empty_clusters_are_relocated_or_kept():
    X, start = [[0], [1], [10], [11]], [[0], [10], [1000]]
    assert kmeans(X, 3, init=start).inertia == 0.5
    assert kmeans(X, 3, init=start, empty="keep").centers.ravel().tolist() == [0.5, 10.5, 1000]


@pytest.mark.parametrize("with_tqdm", [False, True])
def test_verbose_reports_on_standard_error(X, capsys, monkeypatch, with_tqdm):
    if with_tqdm:
        pytest.importorskip("tqdm")
    else:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    quiet = kmeans(X, 6, random_state=0)
    assert capsys.readouterr() == ("", "")
    assert kmeans(X, 6, random_state=0, verbose=True).inertia == quiet.inertia
    choose_k(X, verbose=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert all(phase in err for phase in ("Seeding", "Iteration", "Trying k"))
    assert ("\r" in err) == with_tqdm
