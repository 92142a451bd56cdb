"""The feature columns of the training table, and the matching of later tables to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from automl.data.cells import to_object_array
from automl.data.columns import MEDIA_KINDS, NUMERIC_KINDS, Column, Kind
from automl.data.conversion import fix_format
from automl.data.dataset import Dataset
from automl.data.encoding import encode_columns
from automl.data.raw_table import RawTable, as_raw_table, normalize_name
from automl.errors import DataError, format_values, warn
from automl.io.context import ReadOptions
from search_spaces.table import Table


@dataclass(frozen=True)
class Schema:
    """The columns that a model was trained on, which determine how rows are encoded for it."""

    columns: tuple[Column, ...]  # in the training order, including the ignored ones
    sparse_column_count: int = 0  # the column count of a sparse matrix, which has no `columns`
    rejects_unknown: bool = True  # whether a batch is rejected if a closed column has only unknown categories
    encoding: str | None = None  # the training file's encoding, if it was not Unicode

    @cached_property
    def used_columns(self) -> list[Column]:
        """The columns that are not ignored."""
        return [column for column in self.columns if column.kind is not Kind.IGNORE]

    @cached_property
    def numeric_names(self) -> list[str]:
        """The names of the columns of `Table.numbers`."""
        return [column.name for column in self.used_columns if column.kind in NUMERIC_KINDS]

    @cached_property
    def dense_columns(self) -> list[Column]:
        """The columns of `Table.numbers`, followed by those of `Table.categories`."""
        numeric_columns = [column for column in self.used_columns if column.kind in NUMERIC_KINDS]
        return numeric_columns + self.list_columns(Kind.CATEGORY)

    def list_columns(self, kind: Kind) -> list[Column]:
        """Return the columns of one kind."""
        return [column for column in self.columns if column.kind is kind]

    def hide_rare_levels(self, salt: str) -> Schema:
        """Return a schema that encodes rows in the same way, but contains only digests of rare categories."""
        return replace(self, columns=tuple(column.hide_rare_levels(salt) for column in self.columns))

    def allow_unknown_categories(self) -> Schema:
        """Return a schema that also encodes a batch in which a column has only unknown categories."""
        return replace(self, rejects_unknown=False)

    def fix_formats(self, first_chunk: RawTable) -> Schema:
        """Return the schema for the later chunks of a file, which must be read like its first one."""
        raw_table = first_chunk if self.sparse_column_count else self.select_used_columns(first_chunk)
        columns = tuple(fix_format(column, raw_table) for column in self.columns)
        return replace(self.allow_unknown_categories(), columns=columns)

    def get_read_options(self, dataset: Dataset | None = None) -> ReadOptions:
        """Return the options to read a new file. Text that is not Unicode is decoded like the training file."""
        options = ReadOptions(dataset.encoding, dataset.sheet) if dataset else ReadOptions()
        return replace(options, legacy_encoding=self.encoding or options.legacy_encoding)

    def load_rows(self, rows: Any) -> RawTable:
        """Return the rows to predict, or a `Dataset` of them, as a `RawTable`. Warn of the lines that are skipped."""
        dataset = rows if isinstance(rows, Dataset) else Dataset(rows)
        data = dataset.data
        if isinstance(data, RawTable):
            return data
        if isinstance(data, pd.Series) and self._is_single_row(data):
            data = [data.to_dict()]
        elif isinstance(data, pd.DataFrame):
            data = self._move_index_to_columns(data)
        raw_table = as_raw_table(data, self.get_read_options(dataset))
        if raw_table.context:
            for message in raw_table.context.describe_skipped_rows():
                warn(message)
        return raw_table

    def encode(self, raw_table: RawTable, checks_files: bool = True) -> Table:
        """Return the encoded rows. With `checks_files`, media files that do not exist are reported."""
        raw_table, names = self._match_columns(raw_table)
        return encode_columns(
            raw_table, self.used_columns, names, rejects_unknown=self.rejects_unknown, checks_files=checks_files
        )

    def select_used_columns(self, raw_table: RawTable) -> RawTable:
        """Return the columns of `raw_table` that match `used_columns`, under their training names."""
        raw_table, names = self._match_columns(raw_table)
        frame = raw_table.frame[names].set_axis([column.name for column in self.used_columns], axis=1)
        return replace(raw_table, frame=frame, has_column_names=True)

    def build_missing_row(self) -> Table | None:
        """Return one encoded row whose values are all missing, or None if the schema has media."""
        if any(column.kind in MEDIA_KINDS for column in self.used_columns):
            return None
        return Table(
            numbers=np.full((1, len(self.numeric_names)), np.nan, np.float32),
            categories=np.full((1, len(self.list_columns(Kind.CATEGORY))), -1, np.int32),
            dates=np.full((1, len(self.list_columns(Kind.DATE))), np.nan),
            sparse=csr_matrix((1, self.sparse_column_count), dtype=np.float32) if self.sparse_column_count else None,
        )

    @cached_property
    def _normalized_names(self) -> set[str]:
        return {normalize_name(column.name) for column in self.used_columns}

    def _is_single_row(self, series: pd.Series) -> bool:
        """Return whether the index of `series` has column names. If not, `series` is one column."""
        labels = series.index
        return labels.inferred_type == "string" and not self._normalized_names.isdisjoint(map(normalize_name, labels))

    def _move_index_to_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return `frame` with a column for each index level that is named like a used column."""
        level_names = [name for name in frame.index.names if name is not None and name not in frame.columns]
        used_names = [name for name in level_names if normalize_name(name) in self._normalized_names]
        return frame.reset_index(used_names) if used_names else frame

    def _match_columns(self, raw_table: RawTable) -> tuple[RawTable, list[str]]:
        """Return `raw_table` with column names, and the name that each of `used_columns` has in it.

        Columns match by name, or by position if they have no names. Extra columns are ignored.
        """
        is_sparse = raw_table.sparse is not None
        has_training_width = raw_table.frame.shape[1] == len(self.columns)
        is_table = raw_table.has_column_names or is_sparse or (has_training_width and len(self.columns) > 1)
        is_headerless_file = raw_table.context is not None and not raw_table.context.has_header
        if not is_table and len(self.used_columns) == 1 and self.used_columns[0].kind in MEDIA_KINDS:
            raw_table = _to_media_column(raw_table, self.used_columns[0])
        elif (
            self.sparse_column_count
            or is_sparse
            or not raw_table.has_column_names
            or (is_headerless_file and has_training_width)
        ):
            raw_table = self._match_by_position(raw_table)

        training_names = {column.name for column in self.columns}
        names = []
        missing_names = []
        for column in self.used_columns:
            name = raw_table.find_column(column.name)
            # Names that differ only in case, such as 'T' and 't', must not match each other if training had both.
            if name is None or (name != column.name and name in training_names):
                missing_names.append(column.name)
            else:
                names.append(name)
        if missing_names:
            raise DataError(f"{raw_table.title} lacks columns that the model needs: {format_values(missing_names)}")
        return raw_table, names

    def _match_by_position(self, raw_table: RawTable) -> RawTable:
        column_count = raw_table.frame.shape[1] if raw_table.sparse is None else raw_table.sparse.shape[1]
        expected_count = self.sparse_column_count or len(self.columns)
        if column_count != expected_count:
            raise DataError(
                f"{raw_table.title} has {column_count:,} columns, but the model was fitted on {expected_count:,}"
            )
        return (
            raw_table.to_sparse()
            if self.sparse_column_count
            else raw_table.rename_columns([column.name for column in self.columns])
        )


def _to_media_column(raw_table: RawTable, column: Column) -> RawTable:
    """Return unnamed rows as the one media `column`. Series of equal length arrive as a 2-D array."""
    if column.kind is Kind.SERIES and raw_table.frame.shape[1] > 1:
        raw_table = as_raw_table(pd.Series(to_object_array(raw_table.frame.to_numpy())))
    if (column_count := raw_table.frame.shape[1]) != 1:
        raise DataError(f"{raw_table.title} has {column_count:,} columns, but the model needs one {column.kind} column")
    return raw_table.rename_columns([column.name])
