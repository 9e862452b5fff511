"""The benchmark of kmeans-core beside its peers. README.md describes the method."""

import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent

# The checkout goes last, or its folder kmeans_core/ would hide an installed wheel.
sys.path[:] = [*(p for p in sys.path if Path(p).resolve() != CHECKOUT), str(CHECKOUT)]
