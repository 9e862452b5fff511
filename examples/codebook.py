"""A codebook for embeddings: search only the few cells nearest to a query.

Usage: python examples/codebook.py [EMBEDDINGS.npy]. Without a file, it makes up some vectors.
"""

import sys

import numpy as np

from kmeans_core import Codebook, assign, kmeans

if len(sys.argv) > 1:
    vectors = np.load(sys.argv[1], mmap_mode="r")
else:
    random = np.random.default_rng(0)
    topics = random.normal(size=(500, 64))
    vectors = np.float32(
        topics[random.integers(500, size=50_000)] + random.normal(size=(50_000, 64))
    )
queries, stored = vectors[:200], vectors[200:]

# Train on a sample; every stored vector still gets its exact code.
result = kmeans(stored, 256, metric="cosine", max_samples=20_000, random_state=0)
codebook = Codebook(result.centers, metric="cosine")  # prepared once, for any number of queries

neighbours = assign(queries, stored, metric="cosine")  # by a full search, for comparison
nearest_cells = codebook.assign(queries, n_nearest=16)
sizes = np.bincount(result.labels, minlength=256)
for count in (1, 4, 16):
    cells = nearest_cells[:, :count]
    recall = (cells == result.labels[neighbours, None]).any(axis=1).mean()
    searched = sizes[cells].sum(axis=1).mean() / len(stored)
    print(f"{count:2} of 256 cells: {searched:.1%} of the vectors, {recall:.0%} of the neighbours")
