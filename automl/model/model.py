"""The fitted model, which `fit` and `load` return."""

import os
import threading
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from automl.arguments import as_dataset, check_fit_arguments
from automl.data.dataset import Dataset
from automl.data.media import warn_unreadable
from automl.ensemble import conformal
from automl.ensemble.predictor import Predictor
from automl.ensemble.validation_data import ValidationData
from automl.errors import AutoMLError, ModelFileError
from automl.fitting import fit_on_executor, launch_fit
from automl.inspection.description import ModelMetadata
from automl.inspection.diagnostics import Diagnostics, compute_diagnostics
from automl.inspection.drift import detect_drift
from automl.inspection.evaluation import DEFAULT_METRICS, load_test_data
from automl.inspection.importance import HoldOut, compute_importance
from automl.model.file import write_model
from automl.model.prediction_output import (
    check_no_failed_files,
    create_class_frame,
    create_interval_frame,
    get_row_index,
    mask_failed_rows,
)
from automl.model.refitting import apply_training_roles, build_estimator_dataset_fields, build_refit_options
from automl.search.budget import Budget
from automl.search.options import Options
from automl.search.summary import Summary
from automl.writing.guards import open_output
from search_spaces import Genome, SearchSpace, Task
from search_spaces.table import Table

if TYPE_CHECKING:
    from automl.execution.protocol import Executor
    from automl.search.result import FitResult
    from automl.search.training_data import TrainingData


class Model:
    """A weighted ensemble of fitted pipelines. `automl.fit` and `automl.load` return one."""

    def __init__(
        self,
        description: ModelMetadata,
        predictor: Predictor | None,
        metric: Any = None,
        space: SearchSpace | None = None,
        validation_data: ValidationData | None = None,
    ) -> None:
        self.description = description
        self._predictor = predictor
        # These three attributes may contain the user's code or rows, so they are never saved.
        self._metric = metric
        self._space = space
        self._validation_data = validation_data
        self._lock = threading.RLock()  # guards the results that are computed on first use

    @classmethod
    def from_result(cls, result: "FitResult", options: Options) -> Model:
        description = ModelMetadata(
            summary=result.summary,
            refit_config=result.refit_config,
            target=result.target,
            schema=result.schema,
            weights=result.predictor.ensemble.weights,
            trials=result.trials,
        )
        return cls(description, result.predictor, options.metric, options.space, result.validation_data)

    def __reduce__(self) -> tuple[Any, ...]:
        self._get_diagnostics()
        return Model, (self.description, self._predictor)

    def _repr_html_(self) -> str:
        from automl.inspection.report.page import render_template

        return render_template("compact.html", lines=self.description.format_lines())

    def __repr__(self) -> str:
        return "\n".join(f"{heading}: {text}" for heading, text in self.description.format_lines())

    @property
    def task(self) -> Task:
        """The task: `"binary"`, `"multiclass"`, `"multilabel"` or `"regression"`."""
        return self.description.target.task

    @property
    def summary(self) -> Summary:
        """The outcome of the fit.

        Its attributes include `status`, `metric`, `score`, `baseline`, `seconds`, `notes`, `warnings`, `interrupted`,
        `run` (the id in the anchor store) and `dataset` (the fingerprint).
        """
        return self.description.summary

    @property
    def validation_score(self) -> float:
        """The estimate of the metric on new rows, corrected for selection bias."""
        return self.summary.score

    @property
    def classes_(self) -> np.ndarray:
        """The sorted class labels, or a multi-label task's target names. They label `predict_proba`'s columns."""
        target = self.description.target
        if self.task is Task.REGRESSION:
            raise AttributeError("a regression model has no classes_")
        return np.array(target.names, dtype=object) if self.task is Task.MULTILABEL else target.classes.copy()

    @property
    def kinds(self) -> dict[str, str]:
        """A dict from each input column's name to its kind, such as `"number"` or `"category"`."""
        return {column.name: str(column.kind) for column in self.description.schema.columns}

    @property
    def genomes(self) -> dict[Genome, float]:
        """A dict from each ensemble member's genome to its weight."""
        weights = self.description.weights
        return {
            trial.genome: weights[trial.number] for trial in self.description.rank_trials() if trial.number in weights
        }

    @property
    def leaderboard(self) -> pd.DataFrame:
        """A DataFrame of all trials, best first. A trial's score is NaN unless all its folds ran."""
        return self.description.build_leaderboard()

    def predict(self, rows: Any) -> np.ndarray:
        """Predict labels or numbers.

        Args:
            rows: The rows to predict, in any form that `fit` accepts.

        Returns:
            An array of shape (rows,), or (rows, targets) for several targets.

        Raises:
            DataError: If the rows do not match the training columns, or a media file is missing or unreadable.
        """
        return self._decode_predictions(self._predict_or_raise(self._encode_rows(rows)))

    def predict_proba(self, rows: Any) -> np.ndarray:
        """Predict calibrated class probabilities.

        Args:
            rows: The rows to predict, in any form that `fit` accepts.

        Returns:
            An array of shape (rows, classes), with the columns in the order of `classes_`.

        Raises:
            AutoMLError: If the task is regression.
        """
        if self.task is Task.REGRESSION:
            raise AutoMLError("a regression model has no probabilities; call predict or predict_interval")
        return self.description.target.format_probabilities(self._predict_or_raise(self._encode_rows(rows)))

    def predict_interval(self, rows: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict conformal intervals for a regression.

        Args:
            rows: The rows to predict, in any form that `fit` accepts.
            coverage: The expected fraction of rows whose true value is inside the interval.

        Returns:
            The lower and upper bounds, as an array of shape (rows, 2), or (rows, targets, 2) for several targets.

        Raises:
            AutoMLError: If the task is classification.
        """
        table = self._encode_rows(rows)
        return self._compute_intervals(table, self._predict_or_raise(table), coverage)

    def predict_set(self, rows: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict conformal sets of classes.

        Args:
            rows: The rows to predict, in any form that `fit` accepts.
            coverage: The expected fraction of rows whose true class is in the set.

        Returns:
            A boolean array of shape (rows, classes), with the columns in the order of `classes_`.

        Raises:
            AutoMLError: If the task is regression.
        """
        return self._compute_sets(self._predict_or_raise(self._encode_rows(rows)), coverage)

    def predict_frame(
        self, rows: Any, proba: bool = False, *, interval: float | None = None, sets: float | None = None
    ) -> pd.DataFrame:
        """Return predictions as a DataFrame, optionally with probabilities, intervals or sets.

        Args:
            rows: The rows to predict, in any form that `fit` accepts.
            proba: Whether to add a column `p(CLASS)` for each class.
            interval: The coverage of the added columns `TARGET lower` and `TARGET upper`, or `None` to omit them.
            sets: The coverage of the added columns `may be(CLASS)`, or `None` to omit them.

        Returns:
            A DataFrame with one column per target, followed by the added columns. It has the index of `rows` if that is
            a DataFrame or a Series. A row whose media file is missing or unreadable is all NA.
        """
        if proba and self.task is Task.REGRESSION:
            raise AutoMLError("a regression model has no probabilities; omit proba")
        target = self.description.target
        raw_table = self.description.schema.load_rows(rows)
        table = self._encode_rows(raw_table)
        raw_predictions = self._predict(table)
        frames = [pd.DataFrame(self._decode_predictions(raw_predictions), columns=target.names)]
        if proba:
            frames.append(create_class_frame(target.format_probabilities(raw_predictions), "p", self.classes_))
        if interval is not None:
            frames.append(
                create_interval_frame(self._compute_intervals(table, raw_predictions, interval), target.names)
            )
        if sets is not None:
            frames.append(create_class_frame(self._compute_sets(raw_predictions, sets), "may be", self.classes_))
        predictions = mask_failed_rows(pd.concat(frames, axis=1), table)
        return predictions.set_axis(get_row_index(rows, raw_table))

    def evaluate(self, dataset: Any, *metrics: Any) -> dict[str, float]:
        """Score the model on new labeled rows.

        Args:
            dataset: The rows and their targets, in any form that `fit` accepts.
            *metrics: The metrics to compute. The default is the model's metric, then the usual ones for its task.

        Returns:
            A dict from metric name to score.
        """
        default_metrics = filter(None, [self._get_metric(), *DEFAULT_METRICS[self.task]])
        table, scorers = load_test_data(self.description, dataset, list(metrics or default_metrics))
        raw_predictions = self._predict(table)
        for media in table.media:  # reading the rows has already warned about the missing files
            warn_unreadable([item for item in media.items[list(media.failures)] if item is not None])
        decision_rule = self.get_predictor().ensemble.decision_rule
        return {scorer.metric.name: float(scorer.score(raw_predictions, decision_rule)) for scorer in scorers}

    def importance(self, dataset: Any = None) -> pd.DataFrame:
        """Compute the permutation importance of each column.

        Args:
            dataset: Labeled rows that the model has not seen. By default, the validation rows are used, each with the
                fold models that did not train on it.

        Returns:
            A DataFrame of `column`, `importance` and `std` (its standard error), with the most important column first.

        Raises:
            AutoMLError: If `dataset` is omitted for a model that was saved before its importance was computed.
        """
        if dataset is not None:
            metric = self._get_metric() or DEFAULT_METRICS[self.task][0]
            table, [scorer] = load_test_data(self.description, dataset, [metric])
            return compute_importance(self.description.schema, [HoldOut(self.get_predictor(), table, scorer)])
        with self._lock:
            if self.description.importance is None:
                if self._validation_data is None:
                    raise AutoMLError(
                        "a saved model has no validation rows: call importance(dataset) with unseen labeled rows"
                    )
                hold_outs = [
                    HoldOut(fold.load_predictor(self.get_predictor()), fold.table, fold.scorer)
                    for fold in self._validation_data.folds
                ]
                importance = compute_importance(self.description.schema, hold_outs)
                self.description = replace(self.description, importance=importance.to_dict("list"))
        return pd.DataFrame(self.description.importance)

    def check(self, rows: Any) -> pd.DataFrame:
        """Detect distribution shifts, unseen categories and new missing values, relative to the training rows.

        Args:
            rows: The new rows. They need no labels.

        Returns:
            A DataFrame of `column`, `change`, `share` (the fraction of rows affected) and `detail`, with the largest
            change first. It is empty if there is no drift.
        """
        schema = self.description.schema
        return detect_drift(schema, self._get_diagnostics().drift_histograms, schema.load_rows(rows))

    def best_pipeline(self) -> Any:
        """Convert the best single pipeline to a scikit-learn estimator.

        Returns:
            An unfitted estimator that takes the raw table. Its `fit` cross-fits in the calling process, for early
            stopping and calibration.
        """
        from automl.model.pipeline_estimators import PipelineClassifier, PipelineRegressor

        options = build_refit_options(self.description, self._get_metric(), self._space)
        fit_genome = partial(_fit_single_pipeline, options, build_estimator_dataset_fields(self.description))
        estimator_class = PipelineRegressor if self.task is Task.REGRESSION else PipelineClassifier
        return estimator_class(self.description.rank_trials()[0].genome, fit_genome)

    def report(self, path: str | os.PathLike[str], dataset: Any = None) -> None:
        """Write a self-contained HTML report.

        Args:
            path: The output file.
            dataset: Labeled rows that the model has not seen, for the permutation importance.
        """
        from automl.inspection.report.page import render_report

        self._get_diagnostics()
        lacks_metric = dataset is not None and not self._get_metric()
        metric_name = DEFAULT_METRICS[self.task][0] if lacks_metric else self.summary.metric
        has_importance = dataset is not None or self._validation_data or self.description.importance
        page = render_report(self.description, self.importance(dataset) if has_importance else None, metric_name)
        data = dataset.data if isinstance(dataset, Dataset) else dataset
        inputs = [Path(data)] if isinstance(data, str | os.PathLike) else []
        with open_output(Path(path).expanduser(), inputs) as report_file:
            report_file.write(page.encode(errors="replace"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the model to one file.

        Args:
            path: The output file. An existing file is replaced atomically.
        """
        self._get_diagnostics()
        write_model(Path(path).expanduser(), self.description, self.get_predictor())

    def refit(
        self, dataset: Any, *, metric: Any = None, space: SearchSpace | None = None, cv: Any = None, n_jobs: int = -1
    ) -> Model:
        """Fit the same pipelines with the same weights on new data, without a search.

        Args:
            dataset: The new training data, in any form that `fit` accepts.
            metric: The metric. A loaded model requires it if the original metric was your own function.
            space: The search space. A loaded model requires it if it has custom components.
            cv: The validation split, as in `fit`. The default is the original fold count.
            n_jobs: The number of worker processes, or -1 for all cores.

        Returns:
            A new `Model`, cross-fitted and calibrated on `dataset`.
        """
        options = build_refit_options(self.description, metric or self._get_metric(), space or self._space)
        options = replace(options, cv=self.description.refit_config.fold_count if cv is None else cv)
        genomes = self.genomes
        check_fit_arguments(None, len(genomes), n_jobs, options.seed)
        if options.metric is None:
            raise AutoMLError(f"this model was fitted for your own metric {self.summary.metric!r}: pass it as metric=")
        dataset = apply_training_roles(self.description, as_dataset(dataset))
        return launch_fit(partial(fit_genomes, genomes), dataset, options, Budget(None, len(genomes)), n_jobs=n_jobs)

    def get_predictor(self) -> Predictor:
        if self._predictor is None:
            raise ModelFileError("this model was loaded with header_only=True, so it can refit but not predict")
        return self._predictor

    def _get_metric(self) -> Any:
        """Return the fit's metric, or None for a loaded model whose metric was a user-defined function."""
        return self._metric or self.description.refit_config.metric

    def _encode_rows(self, rows: Any) -> Table:
        return self.description.schema.encode(self.description.schema.load_rows(rows), checks_files=False)

    def _predict_or_raise(self, table: Table) -> np.ndarray:
        """Predict, and raise if a media file is missing or unreadable, since an array cannot mark such rows."""
        raw_predictions = self._predict(table)
        check_no_failed_files(table)
        return raw_predictions

    def _predict(self, table: Table) -> np.ndarray:
        target = self.description.target
        predictor = self.get_predictor()
        output_count = len(target.labels if self.task is Task.MULTICLASS else target.names)
        return predictor.predict(table) if len(table) else np.zeros((0, output_count))

    def _get_diagnostics(self) -> Diagnostics:
        """Return the diagnostics. They are computed on first use, so that a fit spends its time on the search."""
        if (diagnostics := self.description.diagnostics) is not None:
            return diagnostics
        with self._lock:
            if (diagnostics := self.description.diagnostics) is None:
                assert self._validation_data
                predictor = self.get_predictor()
                calibration, scale_model = conformal.fit_calibration(self._validation_data)
                diagnostics = compute_diagnostics(self._validation_data, predictor.ensemble.decision_rule, calibration)
                # The predictor is set first, since readers of the diagnostics take no lock.
                self._predictor = replace(predictor, residual_scale_model=scale_model)
                schema = self.description.schema.hide_rare_levels(salt=self.summary.dataset)
                self.description = replace(self.description, diagnostics=diagnostics, schema=schema)
        return diagnostics

    def _compute_intervals(self, table: Table, raw_predictions: np.ndarray, coverage: float) -> np.ndarray:
        calibration = self._get_diagnostics().conformal_calibration
        scale_model = self.get_predictor().residual_scale_model
        if scale_model is None:
            raise AutoMLError("a classification model has no intervals: call predict_set, or use --set")
        scales = scale_model.predict(table, raw_predictions)
        return conformal.compute_intervals(calibration, self.description.target, raw_predictions, scales, coverage)

    def _compute_sets(self, raw_predictions: np.ndarray, coverage: float) -> np.ndarray:
        if self.task is Task.REGRESSION:
            raise AutoMLError("a regression model has no prediction sets: call predict_interval, or use --interval")
        calibration = self._get_diagnostics().conformal_calibration
        return conformal.compute_sets(calibration, self.description.target, raw_predictions, coverage)

    def _decode_predictions(self, raw_predictions: np.ndarray) -> np.ndarray:
        target = self.description.target
        return target.decode(self.get_predictor().ensemble.decision_rule.apply(raw_predictions, target))


def fit_genomes(
    genomes: dict[Genome, float], data: TrainingData, options: Options, budget: Budget, executor: Executor
) -> Model:
    """Return the result of `fit_pipelines` as a model."""
    from automl.search.pipelines import fit_pipelines  # predicting does not need the search

    return Model.from_result(fit_pipelines(genomes, data, options, budget, executor), options)


def _fit_single_pipeline(
    options: Options, dataset_fields: dict[str, Any], genome: Genome, dataset: Dataset, task: Task
) -> Model:
    """Fit `genome` in this process. Its folds determine the round count and the calibration."""
    from automl.execution.inline import InlineExecutor

    dataset = replace(dataset, **dataset_fields)
    fit_function = partial(fit_genomes, {genome: 1.0})
    return fit_on_executor(fit_function, dataset, replace(options, task=task), Budget(None, 1), InlineExecutor())
