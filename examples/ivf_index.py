"""A faiss IVF index on our centres, beside one that faiss trains itself.

Pass a .npy file of vectors, or none for patches of scikit-learn's sample photographs.
"""

import sys
from time import perf_counter

import faiss
import numpy as np
from sklearn.datasets import load_sample_images
from sklearn.feature_extraction.image import extract_patches_2d

from kmeans_core import assign, kmeans

if len(sys.argv) > 1:
    vectors = np.load(sys.argv[1])
else:
    photographs = load_sample_images().images
    parts = [extract_patches_2d(p, (4, 4), max_patches=10_500, random_state=0) for p in photographs]
    vectors = np.concatenate(parts).reshape(-1, 48)
vectors = np.random.default_rng(0).permutation(vectors).astype(np.float32)
queries, vectors = vectors[:1000], vectors[1000:]
n_lists, d = int(3 * np.sqrt(len(vectors))), vectors.shape[1]
tenth = assign(queries, vectors, n_nearest=10, return_distances=True)[1][:, -1:]

for trainer in "faiss", "kmeans-core":
    quantizer = faiss.IndexFlatL2(d)
    index = faiss.IndexIVFFlat(quantizer, d, n_lists)
    start = perf_counter()
    if trainer == "kmeans-core":
        quantizer.add(kmeans(vectors, n_lists, algorithm="hierarchical", random_state=0).centers)
    index.train(vectors)  # which has nothing to do if the quantizer is already full
    seconds = perf_counter() - start
    index.add(vectors)
    index.nprobe = 4
    # By distance, since equally near vectors are equally right.
    recall = np.mean(np.sqrt(index.search(queries, 10)[0]) <= tenth * 1.0001)
    print(
        f"{trainer}: {n_lists} lists in {seconds:.2f} s, recall@10 {recall:.3f} from 4 lists, "
        f"imbalance {index.invlists.imbalance_factor():.2f} (1 is even)"
    )
