"""The benchmark of kmeans-core beside its peers. README.md describes the method."""
