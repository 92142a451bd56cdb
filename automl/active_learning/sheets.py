"""Exporting queries as a spreadsheet, and importing its labels."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.active_learning.learner import ActiveLearner
from automl.active_learning.provenance import (
    ID_COLUMN,
    LABEL_COLUMN,
    PROJECT_COLUMN,
    check_provenance,
    get_sheet_columns,
)
from automl.data.categories import normalize_category
from automl.data.labels import read_labels
from automl.data.raw_table import RawTable, as_raw_table
from automl.errors import DataError
from automl.io.cells import MISSING_MARKERS, format_cell
from automl.io.context import ReadOptions

SKIP_LABEL = "skip"
UNANSWERED = object()
LETTER_PATTERN = re.compile(r"(?<!\d)[^\W\d]|\?")


def create_sheet(learner: ActiveLearner, ids: Any) -> pd.DataFrame:
    sheet = pd.DataFrame({ID_COLUMN: ids, LABEL_COLUMN: ""}).join(get_sheet_columns(learner, ids))
    return sheet.assign(**{PROJECT_COLUMN: learner.get_project_id()})


def import_sheet(learner: ActiveLearner, path: Path, new_classes: bool, options: ReadOptions | None = None) -> int:
    """Pass the labels of a sheet to `learner.teach`, and return the number of changes. Empty cells are ignored."""
    sheet = as_raw_table(path, options)
    id_column = sheet.require_column(ID_COLUMN, "the")
    label_column = sheet.require_column(LABEL_COLUMN, "the")
    sheet = sheet.take(sheet.frame[label_column].notna().to_numpy())
    if sheet.frame[id_column].isna().any():
        raise DataError(f"a label in {path.name} has no id. Nothing was changed.")
    id_texts = sheet.frame[id_column].map(lambda cell: normalize_category(format_cell(cell)))
    ids = [int(text) if text.isdecimal() else text for text in id_texts]
    check_provenance(learner, sheet, ids)
    labels = parse_labels(learner, sheet, label_column)
    answered_ids = [row_id for row_id, label in zip(ids, labels, strict=True) if label is not UNANSWERED]
    answered_labels = [label for label in labels if label is not UNANSWERED]
    return learner.teach(answered_ids, answered_labels, new_classes=new_classes, origin=path.name)


def parse_labels(learner: ActiveLearner, sheet: RawTable, column: str) -> list[Any]:
    """Return each cell as a class (ignoring case), None for "skip", `UNANSWERED` for "?", a number or a string."""
    texts = sheet.frame[column].map(format_cell).tolist()
    classes_by_text = {format_cell(label): label for label in learner.classes}
    classes_by_key = defaultdict(list)
    for text, label in classes_by_text.items():
        classes_by_key[_normalize_label(text)].append(label)
    known_keys = {*classes_by_key, SKIP_LABEL}
    is_new = np.array([_normalize_label(text) not in known_keys for text in texts], bool)
    has_letter = np.array([bool(LETTER_PATTERN.search(text)) for text in texts], bool)

    # Words and numbers are parsed separately, so that one word does not turn the numbers into strings.
    new_values = _parse_cells(sheet, column, is_new & has_letter) | _parse_cells(sheet, column, is_new & ~has_letter)
    labels: list[Any] = []
    for index, text in enumerate(texts):
        if index in new_values:
            value = new_values[index]
            if pd.isna(value):
                labels.append(UNANSWERED if text.casefold() in MISSING_MARKERS else text)
            else:
                labels.append(classes_by_text.setdefault(text.casefold(), value) if isinstance(value, str) else value)
        elif text in classes_by_text:
            labels.append(classes_by_text[text])
        else:
            matches = classes_by_key.get(_normalize_label(text), [None])
            labels.append(matches[0] if len(matches) == 1 else text)
    return labels


def _normalize_label(text: str) -> str:
    return (normalize_category(text) or text).casefold()


def _parse_cells(sheet: RawTable, column: str, is_selected: np.ndarray) -> dict[int, Any]:
    """Return the values of the selected cells, by row index."""
    if not is_selected.any():
        return {}
    try:
        values = read_labels(sheet.take(is_selected), [column], {}, [])[column]
    except DataError as error:
        raise DataError("write numeric labels without a thousands separator. Nothing was changed.") from error
    return dict(zip(np.flatnonzero(is_selected).tolist(), values, strict=True))
