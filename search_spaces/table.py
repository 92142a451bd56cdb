"""Encoded features and labels: the input of steps and learners."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from search_spaces.core.losses import Loss
from search_spaces.core.media import Matrix, Media, stack_rows
from search_spaces.core.subsampling import draw_subsample, encode_classes

type RowIndex = np.ndarray | slice
MAX_MAGNITUDE = 1e30  # the limit on a numeric value, which prevents sums from overflowing float32


@dataclass(frozen=True)
class Table:
    """Encoded features, in one block for each column type.

    `len(table)` is the row count, and `table[rows]` selects rows by a slice, indices or a mask.

    Attributes:
        numbers: The numeric columns, in float32. NaN is a missing value.
        categories: The categorical columns, as int32 codes. -1 is a value that training did not see.
        dates: The date columns, as float64 days since 1970. Each is also in `numbers`.
        sparse: The sparse columns, if there are any.
        media: The text, image, audio, video and series columns.
        wide: The blocks of features extracted from `media`. Steps pass them on, and the pipeline converts them
            for the learner.
    """

    numbers: np.ndarray
    categories: np.ndarray
    dates: np.ndarray
    sparse: Matrix | None = None
    media: tuple[Media, ...] = ()
    wide: tuple[Matrix, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: RowIndex) -> Table:
        return Table(
            numbers=self.numbers[rows],
            categories=self.categories[rows],
            dates=self.dates[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
            media=tuple(column[rows] for column in self.media),
            wide=tuple(block[rows] for block in self.wide),
        )

    @property
    def nbytes(self) -> int:
        """The size in bytes of all blocks except `media`."""
        blocks: tuple[Matrix, ...] = (self.numbers, self.categories, self.dates, self.sparse, *self.wide)
        return sum(8 * block.nnz if sparse.issparse(block) else block.nbytes for block in blocks if block is not None)

    @classmethod
    def stack(cls, tables: list[Table]) -> Self:
        """Return the concatenated rows of `tables`, which must have the same columns."""
        return cls(
            numbers=np.vstack([table.numbers for table in tables]),
            categories=np.vstack([table.categories for table in tables]),
            dates=np.vstack([table.dates for table in tables]),
            sparse=None if tables[0].sparse is None else sparse.vstack([table.sparse for table in tables], "csr"),
            media=tuple(map(Media.stack, zip(*(table.media for table in tables), strict=True))),
            wide=tuple(map(stack_rows, zip(*(table.wide for table in tables), strict=True))),
        )

    def with_numbers(self, *blocks: np.ndarray) -> Self:
        """Replace the numeric columns. To append columns, pass `table.numbers` first.

        Args:
            *blocks: Arrays of shape (rows, columns), which are concatenated and converted to float32.

        Returns:
            A new table.
        """
        return replace(self, numbers=np.hstack(blocks, dtype=np.float32))

    def to_matrix(self) -> Matrix:
        """Concatenate `numbers`, `categories` and `sparse`.

        Returns:
            A float32 array, or a CSR matrix if the table has sparse columns. A table with no columns gives one
            column of zeros.
        """
        dense_matrix = (
            np.hstack([self.numbers, self.categories], dtype=np.float32) if self.categories.size else self.numbers
        )
        if self.sparse is not None:
            return sparse.hstack([sparse.csr_matrix(dense_matrix), self.sparse], format="csr", dtype=np.float32)
        return dense_matrix if dense_matrix.shape[1] else np.zeros((len(self), 1), np.float32)


@dataclass(frozen=True)
class Sample:
    """Labeled rows, with everything that a fit may depend on. It supports `len` and indexing as `Table` does.

    Attributes:
        table: The features.
        y: The target, of shape (rows, outputs). A binary target is one column of 0 and 1, and a multiclass
            target is one-hot.
        weights: The weight of each row.
        loss: The loss to minimize.
        groups: The group code of each row, if any. No split may separate the rows of a group.
        time: The rank of each row's timestamp, if any. No row may be predicted from later rows.
        seed: The seed of all random choices in a fit.
        merged_weights: If rows are duplicated, their training weights: the first of each set of duplicates has
            the total weight, and the others have 0.
        memo: A cache of values that learners derive from these rows, such as binned features.
        fold_memo: A cache of small, expensive results. For a fold's untransformed training rows, all workers share
            it, and a refit on more rows receives that of the first fold.
    """

    table: Table
    y: np.ndarray
    weights: np.ndarray
    loss: Loss
    groups: np.ndarray | None = None
    time: np.ndarray | None = None
    seed: int = 0
    merged_weights: np.ndarray | None = None
    memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)
    fold_memo: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: RowIndex) -> Sample:
        return Sample(
            table=self.table[rows],
            y=self.y[rows],
            weights=self.weights[rows],
            loss=self.loss,
            groups=None if self.groups is None else self.groups[rows],
            time=None if self.time is None else self.time[rows],
            seed=self.seed,
            merged_weights=None if self.merged_weights is None else self.merged_weights[rows],
        )

    def create_rng(self) -> np.random.Generator:
        """Return a new random generator, seeded with `seed`."""
        return np.random.default_rng(self.seed)

    def subsample(self, max_rows: int) -> Sample:
        """Return at most `max_rows` random rows. Rare classes are oversampled, and the weights correct for that."""
        if len(self) <= max_rows:
            return self
        indices, weight_factors = draw_subsample(self.y, self.loss, max_rows, self.create_rng())
        subsample = self[indices]
        return replace(subsample, weights=subsample.weights * weight_factors)

    def encode_classes(self) -> np.ndarray:
        """Return a code for each row's class or label combination, or zeros for regression."""
        return encode_classes(self.y, self.loss)

    def compute_baseline(self) -> np.ndarray:
        """Return the constant prediction that minimizes the loss, of shape (1, outputs)."""
        return self.loss.compute_baseline(self.y, self.weights)


def compute_squared_norms(x: Matrix) -> np.ndarray:
    """Return the squared Euclidean norm of each row of `x`."""
    return np.ravel(x.power(2).sum(axis=1)) if sparse.issparse(x) else np.einsum("ij,ij->i", x, x)
