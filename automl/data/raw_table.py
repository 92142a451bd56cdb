"""One table type for the files, DataFrames, arrays and lists that users pass."""

import os
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from automl.data.cells import as_cells, read_directory
from automl.data.files import NumberFilter, read_frame
from automl.data.numbers import detect_decimal_separator
from automl.errors import DataError, suggest_alternative
from automl.io.arrow import convert_to_frame
from automl.io.cells import check_column_names
from automl.io.columnar import PARQUET_SUFFIXES, list_parquet_parts
from automl.io.context import ReadContext, ReadOptions
from automl.limits import check_limit

BLOCK_ROW_COUNT = 30_000
BLOCK_CELL_COUNT = 1_000_000
SEPARATOR_SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class RawTable:
    """A table before its columns have kinds."""

    frame: pd.DataFrame  # has string column names and a range index
    title: str = "the table"  # the table's name in messages
    has_column_names: bool = True  # False for arrays, whose columns match by position
    is_text_format: bool = False  # the format has no column types, so every cell is text
    delimiter: str | None = None  # set only for a delimited file
    sparse: Any = None  # a CSR matrix, in place of the frame's columns
    directory: Path = Path()  # the base of relative paths in the cells
    is_directory: bool = False  # the rows are the files of that directory
    arrow_table: pa.Table | None = None  # the table from which `frame` was converted
    context: ReadContext | None = None  # set only if the table was read from a file
    decimal_separators: Mapping[str, str] = field(default_factory=dict)  # for each text column that was cast to numbers

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def nbytes(self) -> int:
        """The size of the table, without the characters of its texts."""
        return len(self) * sum(getattr(dtype, "itemsize", 8) for dtype in self.frame.dtypes)

    @property
    def is_workbook(self) -> bool:
        """Whether the cells come from a worksheet."""
        return self.context is not None and self.context.sheet is not None

    @cached_property
    def numeric_column_indices(self) -> dict[str, int]:
        """The index of each column that has a numeric NumPy dtype, by name. These can be read in blocks."""
        columns = enumerate(zip(self.frame.columns.tolist(), self.frame.dtypes.tolist(), strict=True))
        return {name: index for index, (name, dtype) in columns if isinstance(dtype, np.dtype) and dtype.kind in "iuf"}

    @cached_property
    def common_decimal_separator(self) -> str | None:
        """The decimal separator on which the columns agree, which is the default for an ambiguous column."""
        texts = self.frame.head(SEPARATOR_SAMPLE_ROWS).select_dtypes(["str", "object"])
        separators = {detect_decimal_separator(column.dropna().astype("str")) for _, column in texts.items()}
        separators = {*separators, *self.decimal_separators.values()} - {None}
        return separators.pop() if len(separators) == 1 else None

    def iter_blocks(self, names: list[str]) -> Iterator[tuple[slice, slice, np.ndarray]]:
        """Yield the numeric columns `names` as float64 blocks, each with its slices of the rows and of `names`."""
        indices = [self.numeric_column_indices[name] for name in names]
        block_row_count = min(len(self), BLOCK_ROW_COUNT) or 1
        block_column_count = BLOCK_CELL_COUNT // block_row_count
        for row_start in range(0, len(self) if names else 0, block_row_count):
            row_slice = slice(row_start, row_start + block_row_count)
            rows = self.frame if len(self) == block_row_count else self.frame.iloc[row_slice]
            for name_start in range(0, len(names), block_column_count):
                name_slice = slice(name_start, name_start + block_column_count)
                yield row_slice, name_slice, rows.take(indices[name_slice], axis=1).to_numpy(float)

    def find_column(self, name: Hashable) -> str | None:
        """Return the column with this name, or the only one that differs from it only in case and spacing."""
        if str(name) in self.frame.columns:
            return str(name)
        matches = self._names_by_normalized_name.get(normalize_name(name), [])
        return matches[0] if len(matches) == 1 else None

    def require_column(self, name: Hashable, role: str) -> str:
        """Return the result of `find_column`. If it is None, raise an error that names the column's `role`."""
        if (match := self.find_column(name)) is None:
            raise DataError(
                f"{role} column {name!r} is not in {self.title}. {suggest_alternative(name, self.frame.columns)}"
            )
        return match

    def copy_columns(self, names: list[str]) -> pd.DataFrame:
        """Return columns for an output, in Arrow types if the file had them: NumPy has no integers with nulls."""
        if self.arrow_table is None or not names:
            return self.frame[names]
        return self.arrow_table.select(names).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)

    def rename_columns(self, names: list[str]) -> RawTable:
        """Return the rows as a dense table with these column names."""
        frame = self.frame if self.sparse is None else pd.DataFrame(self.sparse.toarray())
        return replace(
            self, frame=_build_dense_table(frame.set_axis(names, axis=1)).frame, has_column_names=True, sparse=None
        )

    def to_sparse(self) -> RawTable:
        """Return the rows as a sparse matrix."""
        try:
            return self if self.sparse is not None else _build_sparse_table(self.frame.to_numpy(float))
        except (TypeError, ValueError) as error:
            raise DataError(
                f"the model was fitted on a sparse matrix, so every cell must be a number: {error}"
            ) from error

    def take(self, is_selected: np.ndarray) -> RawTable:
        """Return the rows that a boolean mask selects."""
        matrix = None if self.sparse is None else self.sparse[is_selected]
        return replace(self, frame=self.frame[is_selected].reset_index(drop=True), sparse=matrix)

    @cached_property
    def _names_by_normalized_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.frame.columns:
            names.setdefault(normalize_name(name), []).append(name)
        return names


def normalize_name(name: Hashable) -> str:
    """Return a column name without differences of case and spacing."""
    return " ".join(str(name).casefold().split())


def as_raw_table(rows: Any, options: ReadOptions | None = None, may_be_number: NumberFilter | None = None) -> RawTable:
    """Return `rows` as a `RawTable`. `options` and `may_be_number` apply to a file, as in `read_frame`."""
    if isinstance(rows, RawTable):
        return rows
    if isinstance(rows, str | os.PathLike):
        return _read_path(Path(rows).expanduser(), options or ReadOptions(), may_be_number)
    if sparse.issparse(rows):
        return _build_sparse_table(rows)
    if (cells := as_cells(rows)) is not None:
        return _build_dense_table(pd.DataFrame({0: cells}), title="the list", has_column_names=False)
    if isinstance(rows, pd.Series | Mapping) and all(np.ndim(value) == 0 for value in dict(rows).values()):
        rows = [dict(rows)]
    if isinstance(rows, pd.DataFrame):
        return _build_dense_table(rows)
    if hasattr(rows, "__arrow_c_stream__") and hasattr(rows, "schema"):
        return _build_dense_table(convert_to_frame(rows))
    try:
        if isinstance(rows, Mapping) or (isinstance(rows, list) and rows and isinstance(rows[0], Mapping)):
            return _build_dense_table(pd.DataFrame(rows))
        array = np.array(rows, dtype=object) if isinstance(rows, list) else np.asarray(rows)
    except ValueError as error:
        raise DataError(f"cannot convert these rows to a table: {error}") from error
    if array.ndim != 2:
        raise DataError(f"expected a table, a file or a 2-D array, not a {type(rows).__name__} of shape {array.shape}")
    check_limit("columns", array.shape[1], "the array")
    return _build_dense_table(pd.DataFrame(array, copy=False), title="the array", has_column_names=False)


def is_media_directory(path: Path) -> bool:
    """Return whether `path` is a directory, other than one of Parquet parts."""
    return path.is_dir() and path.suffix.lower() not in PARQUET_SUFFIXES and not list_parquet_parts(path)


def build_file_table(frame: pd.DataFrame, context: ReadContext) -> RawTable:
    """Return the table of rows that were read with `context`."""
    title = context.path.name if context.has_header else f"{context.path.name} (which has no header)"
    raw_table = _build_dense_table(frame, title)
    return replace(
        raw_table,
        is_text_format=context.is_text,
        delimiter=context.delimiter,
        directory=context.path.parent,
        context=context,
    )


def _read_path(path: Path, options: ReadOptions, may_be_number: NumberFilter | None) -> RawTable:
    if is_media_directory(path):
        raw_table = _build_dense_table(read_directory(path, options), f"the directory {path.resolve().name}")
        return replace(raw_table, directory=path, is_directory=True)
    context = ReadContext(path, options)
    frame, decimal_separators = read_frame(context, may_be_number)
    return replace(build_file_table(frame, context), decimal_separators=decimal_separators)


def _build_dense_table(frame: pd.DataFrame, title: str = "the table", has_column_names: bool = True) -> RawTable:
    names = [str(name) for name in frame.columns.tolist()]
    check_column_names(names, title)
    frame = frame.copy(deep=False)
    frame.columns = pd.Index(names, dtype=object)
    frame.index = pd.RangeIndex(len(frame))
    return RawTable(frame, title, has_column_names)


def _build_sparse_table(rows: Any) -> RawTable:
    if rows.ndim != 2 or rows.dtype.kind == "c":
        raise DataError(f"a sparse matrix must be 2-D and real, not {rows.dtype} of shape {rows.shape}")
    check_limit("sparse columns", rows.shape[1], "the matrix")
    matrix = sparse.csr_matrix(rows, dtype=np.float32, copy=True)
    matrix.sum_duplicates()
    if not np.isfinite(matrix.data).all():
        raise DataError("the sparse matrix contains NaN or infinity. Fill those cells, or pass a dense table.")
    matrix = sparse.csr_matrix((matrix.data, matrix.indices, matrix.indptr), matrix.shape)  # narrows 64-bit indices
    return RawTable(pd.DataFrame(index=range(matrix.shape[0])), "the matrix", has_column_names=False, sparse=matrix)
