"""Deciding whether a sheet of labels belongs to a project.

An exported sheet names its project in a column. A sheet without that column is identified by its other columns.
"""

import re
from decimal import Decimal
from typing import Any
from unicodedata import normalize

import pandas as pd

from automl.active_learning.learner import ActiveLearner
from automl.data.raw_table import RawTable
from automl.errors import DataError, format_values
from automl.io.cells import format_cell

ID_COLUMN = "id"
LABEL_COLUMN = "label"
PROJECT_COLUMN = "automl project"
NUMBER_PATTERN = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?")
DATE_WORDS = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+|[ap]m|[tz]"
# Dates, times, amounts and booleans, which a spreadsheet rewrites in its own locale and display format.
REFORMATTED_PATTERN = re.compile(rf"(?=.*\d)(?:[\d\W]|{DATE_WORDS})++|true|false")


def get_sheet_columns(learner: ActiveLearner, ids: Any) -> pd.DataFrame:
    """Return the pool's rows with these ids, under the column names that a sheet gives them."""
    rows = learner.rows(ids).reset_index(drop=True)
    reserved_names = (ID_COLUMN, LABEL_COLUMN, PROJECT_COLUMN)
    return rows.rename(columns=lambda name: f"{name} (pool)" if name.casefold() in reserved_names else name)


def check_provenance(learner: ActiveLearner, sheet: RawTable, ids: list[Any]) -> None:
    """Raise `DataError` if `sheet`, whose rows have these ids, comes from another project."""
    project_column = sheet.find_column(PROJECT_COLUMN)
    project_ids = set(sheet.frame[project_column].dropna()) if project_column else set()
    if not project_ids:
        reason = _find_mismatch(learner, sheet, ids) if ids else None
    elif other_ids := project_ids - {learner.get_project_id()}:
        reason = (
            f"its column {PROJECT_COLUMN!r} contains {format_values(other_ids, 3)}, not {learner.get_project_id()!r}"
        )
    else:
        reason = None
    if reason:
        raise DataError(
            f"{sheet.title} is from another project: {reason}. Nothing was changed. "
            f"If its ids do refer to this project's rows, delete every column except "
            f"{ID_COLUMN!r} and {LABEL_COLUMN!r}."
        )


def _find_mismatch(learner: ActiveLearner, sheet: RawTable, ids: list[Any]) -> str | None:
    """Return the evidence, if any, that a sheet without a project id was exported by another project."""
    pool_rows = get_sheet_columns(learner, ids)
    shared_columns = {
        name: match for name in pool_rows if (match := sheet.find_column(name) or sheet.find_column(f"'{name}"))
    }
    conflicts = pd.DataFrame(
        {
            name: list(map(_is_conflict, pool_rows[name], sheet.frame[sheet_name], strict=True))
            for name, sheet_name in shared_columns.items()
        }
    )
    if conflicts.any(axis=1).mean() > 0.5:  # an annotator may have edited a few cells
        return f"its column {conflicts.sum().idxmax()!r} differs from the pool's rows with those ids"
    if list(sheet.frame.columns[:2]) != [sheet.find_column(ID_COLUMN), sheet.find_column(LABEL_COLUMN)]:
        return None  # no export has this layout
    nonempty_columns = [name for name in sheet.frame.columns[2:] if sheet.frame[name].notna().mean() > 0.5]
    if not shared_columns and len(nonempty_columns) > 1:  # a single extra column may hold the annotator's name
        return f"the pool has none of its columns {format_values(nonempty_columns, 3)}"
    may_be_export = len(shared_columns) == pool_rows.shape[1] if shared_columns else bool(nonempty_columns)
    if may_be_export and learner.was_asked(ids).mean() < 0.5:
        return "this project has not asked for those rows"
    return None


def _is_conflict(pool_cell: Any, sheet_cell: Any) -> bool:
    """Return whether the cells differ in a way that a round trip through a spreadsheet cannot cause."""
    if not pd.api.types.is_scalar(pool_cell) or pd.isna(pool_cell) or pd.isna(sheet_cell):
        return False
    expected, actual = (normalize("NFC", format_cell(cell)).strip().casefold() for cell in (pool_cell, sheet_cell))
    # Escaping, a change of encoding and number formats keep the ASCII letters and the significant digits.
    expected_key, actual_key = (re.sub(r"[^a-z\d]", "", text).strip("0") for text in (expected, actual))
    if expected == actual.removeprefix("'") or (expected_key == actual_key and (expected_key or "?" in actual)):
        return False
    if NUMBER_PATTERN.fullmatch(expected) and NUMBER_PATTERN.fullmatch(actual):
        expected_number = Decimal(expected.replace(",", "."))
        # A comma is either a decimal separator or a thousands separator.
        interpretations = (actual.replace(",", "."), actual.replace(",", ""))
        return not any(_is_rounding_of(Decimal(text), expected_number) for text in interpretations)
    return not REFORMATTED_PATTERN.fullmatch(expected)


def _is_rounding_of(rounded: Decimal, exact: Decimal) -> bool:
    last_digit_unit = Decimal(1).scaleb(int(rounded.as_tuple().exponent))
    return abs(exact - rounded) <= max(last_digit_unit / 2, abs(exact) / 10**13)  # a spreadsheet keeps 15 digits
