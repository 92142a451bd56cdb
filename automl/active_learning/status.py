"""The status of a project. Its score comes from the audit, a random test set that is kept out of training."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from automl.active_learning.committee import Committee
from automl.ensemble.score_estimation import compute_bootstrap_interval
from automl.io.cells import format_cell
from automl.metrics.scorer import Scorer
from search_spaces import Task
from search_spaces.table import Table

type ScoreFunction = Callable[[np.ndarray], float]  # takes indices of audit rows

MIN_AUDIT_LABELS = 10
CURVE_POINT_COUNT = 5
CURVE_RATIO = 0.7  # the ratio of the label counts at adjacent points of the learning curve


@dataclass(frozen=True)
class Status:
    """The progress of an active learner. The score fields are None until there are enough audit labels.

    Attributes:
        pool: The number of rows in the pool.
        labelled: The number of labeled rows, including the audit rows.
        pending: The number of rows that have been queried but not answered.
        skipped: The number of skipped rows.
        audited: The number of labeled audit rows.
        classes: The label count of each class. Empty for regression.
        metric: The name of the metric of `score`.
        score: The score on the audit rows.
        interval: The 95% confidence interval of `score`.
        curve: The learning curve, with the columns `labels` and `score`.
        hint: Whether more labels are likely to improve the score.
    """

    pool: int
    labelled: int
    pending: int
    skipped: int
    audited: int
    classes: dict[Any, int] = field(default_factory=dict)
    metric: str | None = None
    score: float | None = None
    interval: tuple[float, float] | None = None
    curve: pd.DataFrame | None = None
    hint: str = f"Label {MIN_AUDIT_LABELS} or more audit rows, preferably 100, to get a score."

    def format_lines(self) -> list[tuple[str, str]]:
        """Return the status as pairs of a heading and a text."""
        counts = f"{self.labelled:,} labeled ({self.audited:,} for the audit), {self.pending:,} pending"
        lines = [("Rows", f"{self.pool:,}: {counts}, {self.skipped:,} skipped")]
        if self.classes:
            lines.append(("Classes", ", ".join(f"{label}: {count:,}" for label, count in self.classes.items())))
        if self.interval and self.curve is not None:
            lower, upper = self.interval
            lines.append(("Score", f"{self.metric} {self.score:.3g}, 95% interval {lower:.3g} to {upper:.3g}"))
            points = self.curve.itertuples(index=False)
            lines.append(("By labels", ", ".join(f"{count}: {score:.3g}" for count, score in points)))
        return [*lines, ("Hint", self.hint)]

    def __str__(self) -> str:
        return "\n".join(f"{heading}: {text}" for heading, text in self.format_lines())


def add_audit_scores(
    status: Status,
    training_labels: Mapping[int, Any],
    fit_committee: Callable[[Mapping[int, Any]], Committee | None],
    *,
    audit_table: Table,
    audit_labels: list[Any],
) -> Status:
    """Return `status` with the score on the audit, its interval, the learning curve and a hint."""
    label_count = len(training_labels)
    committees = {}
    for count in sorted({round(label_count * CURVE_RATIO**power) for power in range(CURVE_POINT_COUNT)}):
        if committee := fit_committee(dict(islice(training_labels.items(), count))):
            committees[count] = committee
    if len(audit_labels) < MIN_AUDIT_LABELS or label_count not in committees:
        return status

    fit_metric = committees[label_count].data.metric
    row_count = len(audit_labels)
    score_functions: dict[int, ScoreFunction] = {}
    if fit_metric.target.task is Task.REGRESSION:
        scorer = Scorer(fit_metric, fit_metric.target.encode(pd.DataFrame(audit_labels)), np.ones(row_count))
        for count, committee in committees.items():
            score_functions[count] = _create_metric_function(scorer, committee.predict(audit_table))
        metric_name = fit_metric.name
        sign = 1 if fit_metric.greater_is_better else -1
        interval = compute_bootstrap_interval(score_functions[label_count], row_count)
    else:  # accuracy is used, since the audit may contain classes that the training labels lack
        is_correct = {count: _find_correct_rows(committees[count], audit_table, audit_labels) for count in committees}
        score_functions = {count: _create_accuracy_function(flags) for count, flags in is_correct.items()}
        metric_name = "accuracy"
        sign = 1
        interval = _compute_wilson_interval(is_correct[label_count])

    half_count = min(committees, key=lambda count: abs(count - label_count / 2))
    gain_interval = compute_bootstrap_interval(
        lambda rows: sign * (score_functions[label_count](rows) - score_functions[half_count](rows)), row_count
    )
    scores = {count: score_function(np.arange(row_count)) for count, score_function in score_functions.items()}
    return replace(
        status,
        metric=metric_name,
        score=scores[label_count],
        interval=interval,
        curve=pd.DataFrame({"labels": list(scores), "score": list(scores.values())}),
        hint=_format_hint(gain_interval, half_count),
    )


def _create_metric_function(scorer: Scorer, predictions: np.ndarray) -> ScoreFunction:
    output = scorer.format_predictions(predictions)
    return lambda rows: scorer[rows].score_formatted(output[rows])


def _create_accuracy_function(is_correct: np.ndarray) -> ScoreFunction:
    return lambda rows: float(is_correct[rows].mean())


def _find_correct_rows(committee: Committee, table: Table, labels: list[Any]) -> np.ndarray:
    """Return a mask of the rows whose label the committee predicts correctly."""
    class_indices = committee.predict_proba(table).argmax(axis=1)
    predicted_labels = [committee.data.target.labels[index] for index in class_indices]
    return np.equal(list(map(format_cell, predicted_labels)), list(map(format_cell, labels)))


def _compute_wilson_interval(is_correct: np.ndarray) -> tuple[float, float]:
    """Return the Wilson interval of the accuracy, which has a nonzero width even if all predictions are correct."""
    from scipy.stats import binomtest

    lower, upper = binomtest(int(is_correct.sum()), len(is_correct)).proportion_ci(method="wilson")
    return float(lower), float(upper)


def _format_hint(gain_interval: tuple[float, float], previous_label_count: int) -> str:
    lower, upper = gain_interval
    if lower > 0:
        return "The score is still improving with more labels."
    hint = f"The audit shows no clear gain since {previous_label_count:,} labels."
    if upper > 0:
        hint += f" The gain could be up to {upper:.2g}; if that would matter, audit more rows."
    return hint
