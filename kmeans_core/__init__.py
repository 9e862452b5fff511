"""Exact, reproducible k-means that is fast on a CPU."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._backend import info
from ._choose_k import Choice, choose_k
from ._functions import assign, kmeans, kmeans_plusplus
from ._result import Clustering, Iteration

if TYPE_CHECKING:
    from ._estimators import KMeans, MiniBatchKMeans, k_means
    from ._isodata import ISODATA
    from ._storage import load

__all__ = [
    "ISODATA",
    "Choice",
    "Clustering",
    "Iteration",
    "KMeans",
    "MiniBatchKMeans",
    "assign",
    "choose_k",
    "info",
    "k_means",
    "kmeans",
    "kmeans_plusplus",
    "load",
]

# These load on first use, because the estimators import scikit-learn where it is installed.
_MODULE_OF = {
    "ISODATA": "._isodata",
    "KMeans": "._estimators",
    "MiniBatchKMeans": "._estimators",
    "k_means": "._estimators",
    "load": "._storage",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return info()["version"]
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(_MODULE_OF[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
