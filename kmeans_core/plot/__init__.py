"""Figures of a clustering. Each function draws on the axes given, or on new ones, and returns them.

None calls `show`.
"""

from importlib.util import find_spec

if not find_spec("matplotlib"):
    raise ImportError('the plots need the plot extra: pip install "kmeans-core[plot]"')

from ._figures import clusters, history
from ._judging import profile, scores, silhouette

__all__ = ["clusters", "history", "profile", "scores", "silhouette"]
