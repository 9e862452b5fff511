"""Iris, beside scikit-learn: only the import differs. Needs scikit-learn."""

from timeit import repeat

import sklearn.cluster
from sklearn.datasets import load_iris

import kmeans_core

X = load_iris().data
models = {
    "scikit-learn": sklearn.cluster.KMeans(n_clusters=3, random_state=0),
    "kmeans-core": kmeans_core.KMeans(n_clusters=3, random_state=0),
    "kmeans-core, refined": kmeans_core.KMeans(n_clusters=3, random_state=0, refine=True),
}
for name, model in models.items():
    seconds = min(repeat(lambda model=model: model.fit(X), number=1, repeat=20))
    print(f"{name:21} inertia {model.inertia_:.4f} in {seconds * 1000:.2f} ms")

same = (models["scikit-learn"].labels_ == models["kmeans-core"].labels_).all()
print("The same labels as scikit-learn:", same)
