"""Reading target columns, with a type that preserves the identity of each label."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from automl.data import numbers
from automl.data.categories import DIGITS_BY_BOOLEAN, are_booleans
from automl.data.columns import Kind
from automl.data.inference import infer_column
from automl.data.kinds import infer_kind
from automl.data.raw_table import RawTable
from automl.io.arrow import MAX_EXACT_INTEGER
from automl.io.cells import MISSING_MARKERS

MAX_INFERRED_CLASS_COUNT = 20  # more distinct numbers are continuous, unless the metric or task says otherwise
MISSING_LABELS = MISSING_MARKERS - {"none", "nil", "missing", "-", "--"}  # the excluded markers are common class names
# In a column with these labels, NA means North America.
SALES_REGION = re.compile(r"(?i)eu|emea|apac|apj|latam|anz|mea|mena|europe|asia|africa|oceania")


def read_labels(
    raw_table: RawTable,
    names: list[str],
    kinds: Mapping[str, str],
    notes: list[str],
    is_classification: bool | None = None,
) -> pd.DataFrame:
    """Return the typed target columns. `is_classification` is what the task or metric implies, if anything."""
    return pd.DataFrame(
        {name: _read_target(raw_table, name, kinds.get(name), notes, is_classification) for name in names}
    )


def _read_target(
    raw_table: RawTable, name: str, declared_kind: str | None, notes: list[str], is_classification: bool | None
) -> pd.Series:
    cells = raw_table.frame[name]
    if isinstance(cells.dtype, pd.CategoricalDtype):
        has_scalar_categories = all(isinstance(label, str | int | float) for label in cells.dtype.categories.tolist())
        return cells if has_scalar_categories else cells.cat.rename_categories(str)  # such as the intervals of pd.cut
    if not raw_table.is_text_format and pd.api.types.infer_dtype(cells) != "string":
        return cells
    kind = declared_kind or infer_kind(cells, raw_table.is_text_format)
    may_be_classes = declared_kind is None and is_classification is not False and cells.dtype.kind in "OU"
    if may_be_classes and kind == Kind.NUMBER and _are_class_names(cells, raw_table.is_text_format, is_classification):
        kind = Kind.CATEGORY
    is_number = kind.startswith(Kind.NUMBER)
    if not is_number and not (raw_table.is_text_format and kind == Kind.CATEGORY):
        return cells
    column, values = infer_column(raw_table, name, kind, notes)
    if is_number:
        is_integer = np.isnan(values) | ((values == values.round()) & (np.abs(values) < MAX_EXACT_INTEGER))
        return pd.Series(values).astype("Int64" if is_integer.all() else float)
    labels_by_code = _parse_levels(column.levels, keeps_missing_markers=declared_kind is not None)
    return pd.Series(np.array(labels_by_code, dtype=object)[values])


def _are_class_names(cells: pd.Series, is_text_format: bool, is_classification: bool | None) -> bool:
    """Return whether parsing `cells` as numbers would merge or alter labels, such as 1.1 and 1.10, or 3+."""
    if not is_classification and cells.head(1000).nunique() > MAX_INFERRED_CLASS_COUNT:
        return False
    texts = pd.Series(cells.dropna().unique(), dtype="str")
    texts = texts[~numbers.is_missing(texts)]
    if not is_classification and len(texts) > MAX_INFERRED_CLASS_COUNT:
        return False
    if not is_text_format or texts.str.contains(r"[^\W\deE]|^[<>≤≥]|\d ?[-+]|\d{16}").any():
        return True
    decimal_texts = texts[texts.str.fullmatch(r"\d+\.\d*[1-9]\d*")]
    if decimal_texts.empty:
        return False
    has_trailing_zeros = decimal_texts.str.endswith("0").any()
    has_varying_precision = decimal_texts.str.partition(".")[2].str.len().nunique() > 1
    would_merge = decimal_texts.str.rstrip("0").duplicated().any()
    return bool(has_trailing_zeros and has_varying_precision and (is_classification or would_merge))


def _parse_levels(levels: tuple[str, ...], keeps_missing_markers: bool) -> list[Any]:
    """Return the label for each level: None for a missing one, and booleans for true and false."""
    class_levels = [
        level for level in levels if level.casefold() not in MISSING_LABELS or level in ("Na", "Nan", "Nat")
    ]
    are_short_uppercase = all(len(level) <= 2 and level.isupper() for level in class_levels)
    are_codes = are_short_uppercase and (len(class_levels) > 2 or {len(level) for level in class_levels} == {2})
    is_na_a_class = not are_booleans(class_levels) and (are_codes or any(map(SALES_REGION.fullmatch, class_levels)))
    labels: list[Any] = [
        level
        if level in class_levels or (level and keeps_missing_markers) or (level == "NA" and is_na_a_class)
        else None
        for level in levels
    ]
    if {label.casefold() for label in labels if label} <= DIGITS_BY_BOOLEAN.keys():
        return [label and label.casefold() == "true" for label in labels]
    return labels
