"""Reading files in tests."""

from automl.data.raw_table import as_raw_table
from automl.io.context import ReadOptions


def read_content(directory, content, name="rows.csv", **options):
    """Write `content` to the file `name` in `directory`, and return that file as a raw table."""
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return as_raw_table(path, ReadOptions(**options))


def list_rows(raw_table):
    """Return the column names and then each row, with None for a missing value."""
    cells = raw_table.frame.astype(object)
    return [list(cells.columns), *cells.where(cells.notna(), None).to_numpy().tolist()]
