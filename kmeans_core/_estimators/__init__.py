"""The estimators. Importing them imports scikit-learn, where that is installed."""

from .bisecting import BisectingKMeans
from .isodata import ISODATA
from .kmeans import KMeans
from .minibatch import MiniBatchKMeans
from .storage import load

__all__ = ["ISODATA", "BisectingKMeans", "KMeans", "MiniBatchKMeans", "load"]
