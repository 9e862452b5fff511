"""Exact, reproducible k-means that is fast on a CPU."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._codebook import Codebook, get_include
from ._core.results import Clustering, Clusterings, Iteration
from ._functions import (
    assign,
    choose_k,
    info,
    k_means,
    kmeans,
    kmeans_many,
    kmeans_plusplus,
    silhouette_samples,
    silhouette_score,
    summarize,
)
from ._methods.choose_k import Choice
from ._methods.summary_table import Summary

if TYPE_CHECKING:
    from ._estimators import ISODATA, BisectingKMeans, KMeans, MiniBatchKMeans, load

__all__ = [
    "ISODATA",
    "BisectingKMeans",
    "Choice",
    "Clustering",
    "Clusterings",
    "Codebook",
    "Iteration",
    "KMeans",
    "MiniBatchKMeans",
    "Summary",
    "assign",
    "choose_k",
    "get_include",
    "info",
    "k_means",
    "kmeans",
    "kmeans_many",
    "kmeans_plusplus",
    "load",
    "silhouette_samples",
    "silhouette_score",
    "summarize",
]

# A pickle names a class by its module. New ones name this one, and those of 0.1.0 these others.
# `get_type_hints` then looks here too, so the fields of a public class have no string annotations.
Choice.__module__ = Clustering.__module__ = Iteration.__module__ = Summary.__module__ = __name__
Clusterings.__module__ = Codebook.__module__ = __name__
for _former in "_isodata", "_result", "_choose_k":
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]

if not TYPE_CHECKING:  # or a checker would accept any name

    def __getattr__(name: str) -> Any:
        """The estimators load on first use, since they import scikit-learn."""
        if name == "__version__":
            return info()["version"]
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module("._estimators", __name__), name)
        return value

else:
    __version__: str


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
