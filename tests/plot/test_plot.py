"""The figures show the data they are given."""

import io
import warnings

import numpy as np
import pytest

from kmeans_core import KMeans, choose_k, kmeans, silhouette_samples

matplotlib = pytest.importorskip("matplotlib")
matplotlib.use("agg")

from matplotlib import font_manager, pyplot  # noqa: E402

from kmeans_core import plot  # noqa: E402


@pytest.fixture(autouse=True)
def _closing_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def X(rng):
    return rng.normal(size=(90, 2)) + np.repeat([[0, 0], [20, 0], [0, 30]], 30, axis=0)


def drawn(ax):
    """The places of the rows, and of the centres."""
    return [np.asarray(dots.get_offsets()) for dots in ax.collections]


def render(ax):
    with warnings.catch_warnings(action="error"):
        ax.figure.savefig(io.BytesIO(), format="png")


def test_rows_are_coloured_by_cluster_and_centres_numbered(X):
    result = kmeans(X, 3, random_state=0)
    given = pyplot.subplots()[1]
    assert plot.clusters(X, result, columns=["a", "b"], ax=given) is given
    rows, centres = drawn(given)
    order = [X.tolist().index(row) for row in rows.tolist()]
    colours = [tuple(colour) for colour in given.collections[0].get_facecolors()]
    assert sorted(order) == list(range(90))
    assert len(set(zip(result.labels[order], colours, strict=True))) == len(set(colours)) == 3
    assert np.array_equal(centres, result.centers)
    assert [text.get_text() for text in given.texts] == ["0", "1", "2"]
    assert (given.get_xlabel(), given.get_ylabel()) == ("a", "b")


def test_a_frame_names_the_axes_and_a_scaled_model_is_drawn_in_its_units(X):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["a", "b"])
    model = KMeans(3, random_state=0).fit((frame - 5) / 2)
    model.scaling_ = (np.full(2, 5.0), np.full(2, 2.0))
    ax = plot.clusters(frame, model)
    assert ax.get_xlabel() == "a"
    assert np.allclose(drawn(ax)[1], [X[model.labels_ == i].mean(0) for i in range(3)])


@pytest.mark.parametrize("n_columns", [3, 40])
@pytest.mark.parametrize("sparse", [False, True])
def test_wide_rows_are_projected_on_principal_components(rng, n_columns, sparse):
    X = rng.normal(size=(200, n_columns)) * 0.7 ** np.arange(n_columns) + 100
    result = kmeans(X, 4, random_state=0)
    ax = plot.clusters(pytest.importorskip("scipy.sparse").csr_array(X) if sparse else X, result)
    _, values, directions = np.linalg.svd(X - X.mean(0), full_matrices=False)
    assert np.allclose(abs(drawn(ax)[1]), abs((result.centers - X.mean(0)) @ directions[:2].T))
    share = values[1] ** 2 / (values**2).sum()
    assert ax.get_ylabel() == f"principal component 2 ({share:.0%} of variance)"


def test_one_column_is_a_stacked_histogram():
    X = np.array([[0.0], [0], [1], [10], [10], [10]])
    ax = plot.clusters(X, kmeans(X, 2, random_state=0))
    assert [bar.get_height() for bar in ax.patches] == [2, 1, 3]
    render(ax)


@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (1, 5), (30_000, 2)])
def test_identical_rows(shape):
    X = np.ones(shape)
    ax = plot.clusters(X, kmeans(X, 1))
    assert ax.get_title().endswith("in 1 cluster")
    render(ax)


def test_many_rows_are_thinned_but_no_outlier_is_lost(rng):
    X = rng.normal(size=(200_000, 2))
    X[1234] = 9, -9
    rows, _ = drawn(plot.clusters(X, kmeans(X, 2, random_state=0, max_iter=1)))
    assert len(rows) < 20_000
    assert [9, -9] in rows.tolist()


def test_of_a_hundred_clusters_no_neighbours_share_a_colour(rng):
    X = rng.permutation(np.indices((10, 10), float).reshape(2, -1).T)
    colours = plot.clusters(X, kmeans(X, 100, init=X)).collections[1].get_edgecolors()
    same = (colours[:, None] == colours).all(2)
    assert not (same & (abs(X[:, None] - X).max(2) == 1)).any()


def test_names_are_not_read_as_mathematics(X):
    ax = plot.clusters(X, kmeans(X, 3), columns=[r"$ per \oops $", "b"])
    render(ax)
    assert ax.get_xlabel() == r"$ per \oops $"


def test_chinese_names_use_a_font_that_has_them(X):
    if not any("CJK" in path for path in font_manager.findSystemFonts()):
        pytest.skip("no Chinese font")
    ax = plot.clusters(X, kmeans(X, 3), columns=["密度", "含糖率"])
    render(ax)
    assert ax.get_xlabel() == "密度"


def test_without_such_a_font_there_is_one_warning(X, monkeypatch):
    manager = font_manager.fontManager
    own = [font for font in manager.ttflist if font.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(manager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", list)
    with pytest.warns(UserWarning, match="no installed font can show 密度, 含糖率") as caught:
        axes = plot.history(X, kmeans(X, 3, history=True), columns=["密度", "含糖率"])
    render(axes[0])
    assert len(caught) == 1
    assert [ax.get_xlabel() for ax in axes[:2]] == ["column 1"] * 2


def test_history(X):
    result = kmeans(X, 3, init=X[:3], history=True)
    before, after, objective = plot.history(X, result)
    assert np.array_equal(drawn(before)[1], X[:3])
    assert np.array_equal(drawn(after)[1], result.centers)
    assert np.array_equal(after.lines[2].get_xydata(), [step.centers[2] for step in result.history])
    assert list(objective.lines[0].get_ydata()) == [step.inertia for step in result.history]


def test_scores(X):
    choice = choose_k(X, random_state=0)
    ax = plot.scores(choice)
    (curve, _, mark), (inertia,) = (each.lines for each in ax.figure.axes)
    assert dict(curve.get_xydata()) == {k: choice.scores[k] for k in range(1, 13)}
    assert dict(inertia.get_xydata()) == {k: choice.inertias[k] for k in range(1, 13)}
    assert mark.get_xydata().tolist() == [[3, choice.scores[3]]]
    assert "3 groups stand out" in ax.get_title()
    assert "Weak evidence" in plot.scores(choose_k(X[:30])).get_title()
    render(ax)


def test_plain_labels(X):
    ax = plot.clusters(X, ["c"] * 30 + [r"$\a$"] * 30 + ["long name"] * 30)
    assert [text.get_text() for text in ax.texts] == [r"$\a$", "c", "long name"]
    assert np.allclose(drawn(ax)[1], X.reshape(3, 30, 2).mean(1)[[1, 0, 2]])
    render(ax)


@pytest.mark.parametrize("kind", ["clustering", "estimator", "labels", "sparse"])
def test_under_cosine_rows_and_centres_share_a_circle(X, kind):
    result, options = kmeans(X + 5, 3, metric="cosine", random_state=0), {}
    rows = pytest.importorskip("scipy.sparse").csr_array(X + 5) if kind == "sparse" else X + 5
    if kind == "estimator":
        result = KMeans.from_centers(7 * result.centers, metric="cosine")
    elif kind == "labels":
        result, options = result.labels, {"metric": "cosine"}
    for places in drawn(plot.clusters(rows, result, **options)):
        assert np.allclose(np.linalg.norm(places, axis=1), 1)


def test_means_of_length_one_are_not_taken_for_directions():
    X = np.array([[0.5, 0], [1.5, 0]])
    assert sorted(drawn(plot.clusters(X, kmeans(X, 1)))[0].tolist()) == X.tolist()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_silhouette(X, metric):
    model = KMeans(3, metric=metric, random_state=0).fit(X)
    ax, values = plot.silhouette(X, model), silhouette_samples(X, model.labels_, metric=metric)
    for j, band in enumerate(ax.patches):
        assert list(band.get_data().values) == sorted(values[model.labels_ == j], reverse=True)
    assert ax.lines[-1].get_xdata()[0] == pytest.approx(values.mean())
    assert "a sample of" in plot.silhouette(X, model.labels_, sample_size=40).get_title()
    render(ax)


def test_profile(X, rng):
    labels = np.repeat([0, 1, 2], 30)
    ax, means = plot.profile(X, labels, columns=[r"$\a$", "b"]), X.reshape(3, 30, 2).mean(1)
    assert np.allclose(ax.images[0].get_array().T, (means - X.mean(0)) / X.std(0))
    assert np.allclose([float(text.get_text()) for text in ax.texts], means.T.ravel(), atol=0.01)
    render(ax)
    wide = plot.profile(np.c_[rng.normal(size=(90, 200)), X], labels)
    assert [name.get_text() for name in wide.get_yticklabels()][28:] == ["column 201", "column 202"]


def test_mistakes_are_named(X):
    result = kmeans(X, 3)
    with pytest.raises(ValueError, match="history=True"):
        plot.history(X, result)
    with pytest.raises(ValueError, match=r"shape \(5, 2\)"):
        plot.clusters(X[:5], result)
    with pytest.raises(ValueError, match="1 names"):
        plot.clusters(X, result, columns=["a"])
    with pytest.raises(ValueError, match="two clusters"):
        plot.silhouette(X, np.zeros(len(X)))
    with pytest.raises(ValueError, match="X has 90 rows"):
        plot.profile(X, [0, 1])


def test_one_cluster_far_from_the_origin_is_drawn_without_a_warning(X):
    with warnings.catch_warnings(action="error"):
        assert plot.clusters(X + 100, np.zeros(len(X), int)).get_title().endswith("1 cluster")
