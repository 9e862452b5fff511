"""k-means on Dask collections. Nothing imports this package until it is given one.

chunks    a collection as a list of chunks of whole rows
declared  holding each block to what its collection declares
row_order collections whose rows have no fixed order
shard     one chunk on its worker, with its LocalEngine
shards    putting a question to all the shards, through Dask
engine    the Engine over the shards, and the whole fit
predict   one pass, with centres that stay where they are
"""

from .chunks import read_chunks
from .engine import fit
from .predict import LazyPass, assign

__all__ = ["LazyPass", "assign", "fit", "read_chunks"]
