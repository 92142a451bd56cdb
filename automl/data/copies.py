"""Detection of rows that were copied, by a join or by resampling, as opposed to rows that repeat by chance."""

from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from search_spaces import Modality
from search_spaces.core.subsampling import draw_subsample
from search_spaces.table import Sample, Table

type ColumnIndices = tuple[np.ndarray, np.ndarray]  # indices into the numeric and the categorical columns
TEST_ROW_COUNTS = (5000, 40_000)  # the distinct row counts for the screening test and for the confirming test
BLOCK_COUNT = 12  # the number of blocks of adjacent columns of one type; columns within a block may be dependent
CHUNK_CELLS = 250_000  # the number of cells that are hashed at once
MIN_EXCESS_RATIO = 3  # the minimum ratio of observed to expected repeated rows
MIN_EXCESS_COUNT = 3  # the minimum number of repeated rows above that ratio
MIN_COPY_FRACTION = 0.02  # the minimum fraction of a class that must be copies; fewer cannot change a score
# Above this mean count per distinct row, repeated rows with different targets are not treated as copies.
MAX_MULTIPLICITY = 4
MAX_ROW_FRACTION = 0.3  # a row that is more frequent than this is a placeholder, such as an all-missing row
MIN_TEXT_LENGTH = 20  # in characters; a shorter text can be written twice independently
MAX_JOINED_WIDTH = 100  # a table with more columns is not searched for copies that differ in one joined column
MIN_JOINED_FRACTION = 0.1  # a joined column must distinguish at least this fraction of the rows from their copies
IDENTIFIER_PROBE_ROWS = 200  # the number of rows that are checked before a whole column is sorted


@dataclass(frozen=True)
class Copies:
    """The duplicate rows of a sample."""

    first_indices: np.ndarray  # for each row, the index of its first occurrence
    # The first row of each set of identical rows, target included, has the set's total weight.
    merged_weights: np.ndarray


def find_copies(sample: Sample) -> Copies | None:
    """Return the copies among the rows of `sample`, or None if chance explains its repeated rows.

    Unique identifiers are not compared, since copies are often numbered after they are made. If there are no exact
    copies, rows may also differ in one column, such as a column that a join added.
    """
    columns = _select_compared_columns(sample.table)
    [row_hashes] = _hash_blocks(sample.table, columns, block_count=1)
    first_indices = _index_copies(sample, columns, row_hashes)
    if first_indices is None and (other_columns := _exclude_joined_column(sample, columns)):
        [other_hashes] = _hash_blocks(sample.table, other_columns, block_count=1)
        first_indices = _index_copies(sample, other_columns, other_hashes)
    if first_indices is None:
        return None
    first_identical_indices = _index_first_occurrences(row_hashes + _hash_targets(sample))
    return Copies(first_indices, np.bincount(first_identical_indices, sample.weights, len(sample)).astype(np.float32))


def _index_copies(sample: Sample, columns: ColumnIndices, row_hashes: np.ndarray) -> np.ndarray | None:
    """Return the index of each row's first match in `columns`, or None if chance explains the matches."""
    first_indices = _index_first_occurrences(row_hashes)
    is_default = np.bincount(first_indices)[first_indices] > max(MAX_ROW_FRACTION * len(sample), 2)
    first_indices[is_default] = np.flatnonzero(is_default)
    multiplicities = np.bincount(first_indices)
    distinct_rows = np.flatnonzero(multiplicities)
    if len(distinct_rows) == len(sample):
        return None
    if len(sample) > MAX_MULTIPLICITY * len(distinct_rows) and _has_varying_targets(sample, first_indices):
        return None
    for row_count in sorted({min(count, len(distinct_rows)) for count in TEST_ROW_COUNTS}):
        # Stratified, since oversampling copies only a rare class.
        indices, _ = draw_subsample(sample.y[distinct_rows], sample.loss, row_count, np.random.default_rng(0))
        tested_rows = distinct_rows[indices]
        if not _has_excess_repeats(
            sample[tested_rows], columns, multiplicities[tested_rows], row_count / len(distinct_rows)
        ):
            return None
    return first_indices


def _exclude_joined_column(sample: Sample, columns: ColumnIndices) -> ColumnIndices | None:
    """Return `columns` without the one column in which many otherwise identical rows differ, if there is one."""
    numeric_columns, categorical_columns = columns
    if sample.table.media or sample.table.sparse is not None or not 2 < sum(map(len, columns)) <= MAX_JOINED_WIDTH:
        return None
    head_sample = sample[: TEST_ROW_COUNTS[-1]]
    cell_hashes = _hash_blocks(head_sample.table, columns, block_count=MAX_JOINED_WIDTH)
    target_hashes = _hash_targets(head_sample)
    row_hashes = cell_hashes.sum(axis=0)
    repeat_counts = [_count_repeats(row_hashes - hashes + target_hashes) for hashes in cell_hashes]
    index = int(np.argmax(repeat_counts))
    gained_count = repeat_counts[index] - _count_repeats(row_hashes + target_hashes)
    targets_match = repeat_counts[index] == _count_repeats(row_hashes - cell_hashes[index])
    if gained_count < MIN_JOINED_FRACTION * len(head_sample) or not targets_match:
        return None
    if index < len(numeric_columns):
        return np.delete(numeric_columns, index), categorical_columns
    return numeric_columns, np.delete(categorical_columns, index - len(numeric_columns))


def _count_repeats(hashes: np.ndarray) -> int:
    return len(hashes) - 1 - int(np.count_nonzero(np.diff(np.sort(hashes))))


def _hash_targets(sample: Sample) -> np.ndarray:
    return _hash_cells(sample.y.astype(np.float32), seed=2**31)  # a seed that no block has


def _index_first_occurrences(keys: np.ndarray) -> np.ndarray:
    """Return, for each entry of `keys`, the index of the first entry with the same value."""
    sorted_keys = np.sort(keys)
    if (sorted_keys[1:] != sorted_keys[:-1]).all():  # the usual case, and several times faster than a hash table
        return np.arange(len(keys))
    codes = pd.factorize(keys)[0]
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))[codes]


def _has_varying_targets(sample: Sample, first_indices: np.ndarray) -> bool:
    """Return whether rows with the same features differ in their target at least half as often as random rows do."""
    random_indices = sample.create_rng().permutation(len(sample))
    mismatch_fraction = (sample.y != sample.y[first_indices]).any(axis=1).mean()
    random_mismatch_fraction = (sample.y != sample.y[random_indices]).any(axis=1).mean()
    return bool(mismatch_fraction > random_mismatch_fraction / 2)


def _has_excess_repeats(
    distinct_sample: Sample, columns: ColumnIndices, multiplicities: np.ndarray, fraction: float
) -> bool:
    """Return whether, in any class, far more rows are repeated than chance explains.

    `distinct_sample` is a `fraction` of the table's distinct rows. Chance mostly repeats rows of frequent values, while
    copying is independent of the values, so only the half with the rarest values is examined.
    """
    block_hashes = _hash_blocks(distinct_sample.table, columns, BLOCK_COUNT)
    chance_repeats = _estimate_chance_repeats(block_hashes, multiplicities, fraction)
    chance_repeats[_has_detailed_media(distinct_sample.table)] = 0
    log_frequencies = np.sum([np.log(_count_matches(hashes)) for hashes in block_hashes], axis=0)
    is_examined = log_frequencies <= np.median(log_frequencies)
    classes = distinct_sample.encode_classes().astype(int)[is_examined]
    repeats = multiplicities[is_examined] - 1
    observed_counts = np.bincount(classes, repeats > 0)
    expected = np.bincount(classes, -np.expm1(-chance_repeats[is_examined])) / fraction
    is_excess = observed_counts >= MIN_EXCESS_RATIO * expected + MIN_EXCESS_COUNT
    is_substantial = np.bincount(classes, repeats) >= MIN_COPY_FRACTION * np.bincount(classes)
    return bool((is_excess & is_substantial).any())


def _estimate_chance_repeats(block_hashes: np.ndarray, multiplicities: np.ndarray, fraction: float) -> np.ndarray:
    """Return, for each distinct row, the expected number of the tested rows that equal it by chance.

    Assuming independent blocks gives a lower bound. Dependence is estimated from partial matches: if rows repeat by
    chance, then rows that match in only some of the blocks are frequent too. The largest estimate is returned.
    """

    def count_other_matches(hashes: np.ndarray) -> np.ndarray:
        return _count_matches(hashes, multiplicities) - multiplicities

    row_count = multiplicities.sum()
    row_hashes = block_hashes.sum(axis=0)
    self_counts = fraction * np.minimum(multiplicities, multiplicities.mean())  # capped, to discount oversampling
    frequencies = [(count_other_matches(hashes) + self_counts) / row_count for hashes in block_hashes]
    expected = row_count * np.prod(frequencies, axis=0)
    for start, end in combinations(range(len(block_hashes)), 2):
        part_hashes = block_hashes[start:end].sum(axis=0)
        part_matches = count_other_matches(part_hashes)
        complement_matches = count_other_matches(row_hashes - part_hashes)
        mismatches = row_count - part_matches - complement_matches - multiplicities
        expected = np.maximum(expected, part_matches * complement_matches / np.maximum(mismatches, 1))
    return expected


def _count_matches(hashes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    codes = pd.factorize(hashes)[0]
    return np.bincount(codes, weights)[codes]


def _has_detailed_media(table: Table) -> np.ndarray:
    """Return which rows have a media item that could not arise twice independently."""
    is_detailed = np.zeros(len(table), bool)
    for column in table.media:
        items = column.items[column.item_indices]
        if column.modality is Modality.TEXT:
            is_detailed |= [len(text or "") >= MIN_TEXT_LENGTH for text in items]
        else:
            is_detailed |= [item is not None for item in items]
    return is_detailed


def _select_compared_columns(table: Table) -> ColumnIndices:
    """Return all columns except those that have a different integer or category in every row."""
    head_sample = table.numbers[:IDENTIFIER_PROBE_ROWS]
    candidates = np.flatnonzero((head_sample == head_sample.round()).all(axis=0))
    candidates = candidates[np.diff(np.sort(head_sample[:, candidates], axis=0), axis=0).all(axis=0)]
    identifiers = [index for index in candidates if np.diff(np.sort(table.numbers[:, index])).all()]
    numeric_columns = np.setdiff1d(np.arange(head_sample.shape[1]), np.array(identifiers, int))
    return numeric_columns, np.flatnonzero(table.categories.max(axis=0) < len(table) - 1)


def _hash_blocks(table: Table, columns: ColumnIndices, block_count: int) -> np.ndarray:
    """Return hashes of shape (blocks, rows), with up to `block_count` blocks per column type.

    With `block_count=1`, all column types share one block.
    """
    blocks = [
        (cells, block_columns)
        for cells, indices in zip((table.numbers, table.categories), columns, strict=True)
        for block_columns in np.array_split(indices, block_count)
        if len(block_columns)
    ]
    blocks += [(column.item_indices.astype(np.int32)[:, None], np.array([0])) for column in table.media]
    if table.sparse is not None:
        projection = np.random.default_rng(0).normal(size=table.sparse.shape[1])
        for start, end in pairwise(np.linspace(0, len(projection), block_count + 1).astype(int)):
            projected_values = table.sparse[:, start:end] @ projection[start:end]
            blocks.append((projected_values.view(np.uint32).reshape(-1, 2), np.array([0, 1])))
    hashes = np.zeros((1 if block_count == 1 else max(len(blocks), 1), len(table)), np.uint64)
    for index, (cells, block_columns) in enumerate(blocks):
        chunk_row_count = CHUNK_CELLS // len(block_columns) + 1
        for start in range(0, len(table), chunk_row_count):
            chunk = cells[start : start + chunk_row_count].take(block_columns, axis=1)
            hashes[index % len(hashes), start : start + chunk_row_count] += _hash_cells(chunk, seed=index)
    return hashes


def _hash_cells(cells: np.ndarray, seed: int) -> np.ndarray:
    """Return a 64-bit hash of each row of 32-bit `cells`. Sums of hashes with different seeds are hashes too."""
    bits = np.ascontiguousarray(cells).view(np.uint32)
    multipliers = np.random.default_rng(seed).integers(2**64, size=cells.shape[1], dtype=np.uint64)
    return (bits ^ (bits >> 16)).astype(np.uint64) @ multipliers
