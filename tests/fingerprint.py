"""Prints a hash of many fits. Every build, on every platform, must print the same."""

import hashlib
import sys

import numpy as np

import kmeans_core

CASES = [
    ((20_000, 2), "f8", 30, {}),
    ((20_000, 3), "f4", 30, {}),
    ((9000, 7), "f8", 9, {"n_init": 2, "init": "random"}),
    ((9000, 37), "f4", 260, {}),
    ((3000, 130), "u1", 130, {}),
    ((3000, 90), "f2", 10, {}),
    ((3000, 21), "f8", 12, {"sample_weight": np.arange(3000) % 7 / 3}),
    ((3000, 21), "f4", 12, {"metric": "cosine"}),
    ((3000, 11), "f8", 6, {"metric": "manhattan"}),
    ((3000, 11), "f8", 6, {"metric": "minkowski", "p": 3}),
]


def fingerprint(n_threads):
    digest = hashlib.sha256()
    for shape, dtype, k, options in CASES:
        # Integer draws and one division give the same rows everywhere.
        X = (np.random.RandomState(0).randint(2**20, size=shape, dtype="i4") / 4099).astype(dtype)
        result = kmeans_core.kmeans(
            X, k, random_state=0, max_iter=15, n_threads=n_threads, **options
        )
        digest.update(result.centers.tobytes() + result.labels.tobytes())
        digest.update(repr((result.inertia, result.n_iter)).encode())
    return digest.hexdigest()


if __name__ == "__main__":
    print(kmeans_core.info()["instruction_set"], fingerprint(int(sys.argv[1])))
