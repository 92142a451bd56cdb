"""A model's metadata: all its state except the predictor. It is stored as the header of a model file."""

import math
from dataclasses import dataclass
from typing import Any

import pandas as pd

from anchors import RunStatus, Trial
from automl.data.columns import Kind
from automl.data.schema import Schema
from automl.data.target import Target
from automl.inspection.diagnostics import Diagnostics
from automl.search.origin import TrialOrigin
from automl.search.summary import RefitConfig, Summary
from search_spaces import Task

MAX_SUMMARY_FEATURES = 3
FRACTION_METRICS = ("accuracy", "balanced_accuracy", "f1", "f1_macro", "f1_micro", "roc_auc", "average_precision")
METRIC_RANGES = {
    **dict.fromkeys(FRACTION_METRICS, (0.0, 1.0)),
    **dict.fromkeys(("r2", "mcc"), (-math.inf, 1.0)),
    **dict.fromkeys(("log_loss", "rmse", "mse", "mae", "rmsle", "poisson"), (0.0, math.inf)),
}
STATUS_TEXTS = {
    RunStatus.NO_GAIN: "no gain: the model is not significantly better than the baseline, a constant prediction",
    RunStatus.FALLBACK: "fallback: no pipeline finished within the time budget, so this is a fast linear model",
}


@dataclass(frozen=True)
class ModelMetadata:
    summary: Summary
    refit_config: RefitConfig
    target: Target
    schema: Schema
    weights: dict[int, float]  # keyed by trial number
    trials: tuple[Trial, ...]
    diagnostics: Diagnostics | None = None  # computed on first use
    importance: dict[str, list[Any]] | None = None  # the columns of the importance DataFrame, computed on first use

    def format_lines(self) -> list[tuple[str, str]]:
        """Return the summary as pairs of a heading and a text."""
        summary = self.summary
        lines = [("Task", self._format_task()), ("Data", self._format_data())]
        lines += [("Note", note) for note in summary.notes]
        lines.append(("Score", self._format_score()))
        if summary.status in STATUS_TEXTS:
            lines.append(("Status", STATUS_TEXTS[summary.status]))
        lines += [("Search", self._format_search()), ("Best pipeline", str(self.rank_trials()[0].genome))]
        if summary.evolved_features:
            lines.append(("Features", "evolved " + "; ".join(summary.evolved_features[:MAX_SUMMARY_FEATURES])))
        return lines

    def compute_score_interval(self) -> tuple[float, float]:
        """Return the score's 95% interval, clipped to the metric's range."""
        summary = self.summary
        min_score, max_score = METRIC_RANGES.get(summary.metric, (-math.inf, math.inf))
        return max(summary.score - summary.margin, min_score), min(summary.score + summary.margin, max_score)

    def format_lineage(self, trial: Trial) -> str:
        """Return the origin of the trial's first ancestor, and the number of mutations since."""
        trials_by_number = {recorded_trial.number: recorded_trial for recorded_trial in self.trials}
        mutation_count = 0
        while trial.parent in trials_by_number:
            if TrialOrigin.parse_label(trial.origin) is not TrialOrigin.PROMOTION:
                mutation_count += 1
            trial = trials_by_number[trial.parent]
        if not mutation_count:
            return trial.origin
        return f"{trial.origin}, then {mutation_count} {'mutation' if mutation_count == 1 else 'mutations'}"

    def rank_trials(self) -> list[Trial]:
        """Return the trials from best to worst, followed by those without a score."""
        sign = -1 if self.summary.greater_is_better else 1
        return sorted(self.trials, key=lambda trial: (trial.score is None, sign * (trial.score or 0), trial.number))

    def build_leaderboard(self) -> pd.DataFrame:
        rows = [
            {
                "genome": trial.genome.id,
                "pipeline": str(trial.genome),
                "score": trial.score,
                "weight": self.weights.get(trial.number, 0.0),
                "seconds": trial.seconds,
                "state": str(trial.state),
                "origin": trial.origin,
                "cause": trial.failure_cause,
            }
            for trial in self.rank_trials()
        ]
        return pd.DataFrame(rows).astype({"score": float})

    def _format_task(self) -> str:
        target = self.target
        fractions = self.summary.class_fractions
        text = f"{target.task}, target {', '.join(target.names)}"
        if target.task is Task.BINARY:
            text += f", positive class {target.labels[target.positive_index]}"
            if fractions:
                text += f" ({_format_percent(fractions[target.positive_index])} of the rows)"
        elif target.task is Task.MULTICLASS:
            text += f", {len(target.labels)} classes"
            if fractions:
                text += f" ({_format_percent(min(fractions))} to {_format_percent(max(fractions))} of the rows)"
        return text

    def _format_data(self) -> str:
        column_counts = {
            f"{kind} columns": len(self.schema.list_columns(kind)) for kind in Kind if kind is not Kind.IGNORE
        }
        counts = {"rows": self.summary.rows, **column_counts, "sparse columns": self.schema.sparse_column_count}
        return ", ".join(f"{name}: {count:,}" for name, count in counts.items() if count)

    def _format_score(self) -> str:
        summary = self.summary
        text = f"{summary.metric} {summary.score:.5g}"
        if math.isfinite(summary.margin):
            lower, upper = self.compute_score_interval()
            text += f" (95% interval {lower:.4g} to {upper:.4g})"
        return f"{text} on {summary.validation}; the baseline scores {summary.baseline:.5g}"

    def _format_search(self) -> str:
        anchor_count = [TrialOrigin.parse_label(trial.origin) for trial in self.trials].count(TrialOrigin.ANCHOR)
        trial_count = len(self.trials)
        return (
            f"{trial_count:,} {'trial' if trial_count == 1 else 'trials'} in {self.summary.seconds:.1f} s, "
            f"{anchor_count} from anchors, {self.summary.pruned:,} pruned; {len(self.weights)} in the ensemble"
        )


def _format_percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"
