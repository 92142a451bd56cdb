"""Reading a whole file as a DataFrame, within the memory limit."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from automl.data.numbers import cast_numeric_literals
from automl.io.arrow import convert_arrow_table
from automl.io.context import ReadContext
from automl.io.reader import iter_chunks, translate_read_errors, warn_empty_rows

MAX_PENDING_CHUNK_COUNT = 2
MIN_EXTRAPOLATION_BYTES = 64 << 20  # this many bytes are read before the size of the whole table is estimated

type NumberFilter = Callable[[str, str | None], bool]  # accepts or rejects a column name and its decimal separator


@dataclass
class _TableBuilder:
    """Collects chunks. Columns of numeric literals are cast per chunk, so their text is never all in memory."""

    names: list[str]
    may_be_number: NumberFilter
    numbers: dict[str, bytearray]  # float64 values of the columns that have had only numeric literals so far
    decimal_separators: dict[str, str] = field(default_factory=dict)
    chunks: list[pa.Table] = field(default_factory=list)  # the chunks of the columns that are not in `numbers`
    requires_reread: bool = False  # a column had non-numeric text after its earlier chunks were cast to numbers
    byte_count: int = 0

    def add_chunk(self, chunk: pa.Table) -> None:
        columns = dict(zip(self.names, chunk.columns, strict=True))
        for name, buffer in list(self.numbers.items()):
            values, separator = cast_numeric_literals(columns[name], self.decimal_separators.get(name)) or (None, None)
            is_consistent = not separator or separator == self.decimal_separators.setdefault(name, separator)
            if values is None or not is_consistent or not self.may_be_number(name, separator):
                self.requires_reread |= bool(self.numbers.pop(name))
                self.decimal_separators.pop(name, None)
            else:
                buffer += values.data
                self.byte_count += values.nbytes
        self.chunks.append(chunk.select([index for index, name in enumerate(self.names) if name not in self.numbers]))
        self.byte_count += self.chunks[-1].nbytes

    def build_table(self) -> pa.Table:
        table = pa.concat_tables(self.chunks, promote_options="permissive") if len(self.chunks) > 1 else self.chunks[0]
        if not self.numbers:
            return table
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {name: pa.array(np.frombuffer(buffer)) for name, buffer in self.numbers.items()}
        return pa.table([columns[name] for name in self.names], names=self.names)


def read_frame(context: ReadContext, may_be_number: NumberFilter | None = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the table in a file, and the decimal separators of the columns that were cast to numbers.

    A text column is cast if `may_be_number` accepts it and it contains only numeric literals.
    """
    with translate_read_errors(context):
        builder = _read_chunks(context, may_be_number)
        if builder.requires_reread:
            number_names = set(builder.numbers)
            del builder
            context.titles = []
            context.skipped_rows = []
            context.empty_row_count = 0
            builder = _read_chunks(context, lambda name, separator: name in number_names)
        frame = convert_arrow_table(builder.build_table())
    warn_empty_rows(context)
    # Without a header, columns match by position, so only the one after a trailing delimiter is dropped.
    unnamed_columns = context.unnamed_columns if context.has_header else context.unnamed_columns[-1:]
    empty_names = [name for name in unnamed_columns if frame[name].isna().all()]
    if empty_names:
        frame = frame.drop(columns=empty_names)
    return frame, builder.decimal_separators


def _read_chunks(context: ReadContext, may_be_number: NumberFilter | None) -> _TableBuilder:
    """Return a builder that has all chunks. A second thread casts each chunk while the next is parsed."""
    chunks = iter_chunks(context)
    first_chunk = next(chunks)
    may_be_number = may_be_number if may_be_number and context.is_text else lambda name, separator: False
    names = first_chunk.column_names
    number_names = [name for name in names if may_be_number(name, None) and name not in context.quoted_columns]
    builder = _TableBuilder(names, may_be_number, {name: bytearray() for name in number_names})
    with ThreadPoolExecutor(1) as executor:
        pending_futures = deque([executor.submit(builder.add_chunk, first_chunk)])
        for chunk in chunks:
            if len(pending_futures) > MAX_PENDING_CHUNK_COUNT:
                pending_futures.popleft().result()
            # Only half of the extrapolated size is checked, since the rest of the file may be denser.
            is_estimable = builder.byte_count > MIN_EXTRAPOLATION_BYTES
            expected_bytes = builder.byte_count / context.progress / 2 if is_estimable else 0
            context.check_memory(max(builder.byte_count + chunk.nbytes, expected_bytes))
            pending_futures.append(executor.submit(builder.add_chunk, chunk))
        for future in pending_futures:
            future.result()
    return builder
