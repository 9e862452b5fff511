"""A file to an `InputTable`. Nothing here knows of the rest of the command.

files.py tells the kinds of file apart, and text.py leads a text through the other modules:
lines.py numbers its lines, cells.py has polars split them, and layout.py finds the table.
sheets.py takes a workbook the same way.
"""

from .files import STANDARD_STREAM, read_table
from .table import Format, InputTable, distinct_names, stacked

__all__ = ["STANDARD_STREAM", "Format", "InputTable", "distinct_names", "read_table", "stacked"]
