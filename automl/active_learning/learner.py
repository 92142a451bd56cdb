"""The public active learner, which selects rows, records their labels and maintains a model."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from anchors import Store
from automl.active_learning.committee import (
    SAMPLING_BIAS_NOTE,
    Committee,
    CommitteePlan,
    build_training_data,
    create_label_frame,
    is_classification,
)
from automl.active_learning.label_validation import check_labels
from automl.active_learning.pool import Pool, serialize_cell, to_python_scalar
from automl.active_learning.project import Event, Project, ProjectState
from automl.active_learning.query_selection import QuerySelector, check_strategy
from automl.active_learning.status import Status, add_audit_scores
from automl.active_learning.strategies import STRATEGIES
from automl.api import fit
from automl.arguments import as_dataset, as_store, as_task
from automl.data.dataset import Dataset
from automl.errors import AutoMLError, DataError, format_values, suggest_alternative
from automl.io.context import ReadOptions
from automl.metrics.resolution import is_classification_metric
from automl.model.model import Model
from automl.search.options import Options
from automl.threads import limit_native_threads
from search_spaces import Task

MIN_REGRESSION_LABELS = 5  # the number of numeric labels required to infer a regression and reject strings
PLACEHOLDER_LABELS = [""]  # a string label implies classification unless `task` or `metric` implies regression


class ActiveLearner:
    """Selects the rows of an unlabeled pool whose labels would improve a model most.

    A row's id is its index label if the pool is a DataFrame or Series, and otherwise its 0-based position.

    Args:
        pool: A table, a file, a directory, a list or array of media, or an `automl.Dataset`.
        metric: The metric to optimize, as in `automl.fit`.
        task: `"binary"`, `"multiclass"` or `"regression"`. Default: inferred from the labels.
        target: The column of `pool` with the labels that are already known. Default: as in `automl.fit`, or none.
        strategy: `"auto"`, `"least_confidence"`, `"margin"`, `"entropy"`, `"committee"`, `"model_change"` or
            `"random"`.
        project: A SQLite file that records every query and answer. If it exists, the project is resumed.
        store: The anchor store that proposes pipelines. Only `finish` writes to it.
        seed: The random seed.

    Raises:
        AutoMLError: If `metric`, `task` or `strategy` is invalid, or `project` is not a labeling project.
        DataError: If `pool` cannot be read, or a row that the project has queried has changed.
    """

    def __init__(
        self,
        pool: Any,
        metric: Any = None,
        *,
        task: str | None = None,
        target: Any = None,
        strategy: str = "auto",
        project: str | os.PathLike[str] | None = None,
        store: Store | str | os.PathLike[str] | None = "default",
        seed: int = 0,
    ) -> None:
        if strategy not in STRATEGIES:
            raise AutoMLError(f"there is no strategy {strategy!r}. {suggest_alternative(strategy, STRATEGIES)}")
        if as_task(task) is Task.MULTILABEL:
            raise AutoMLError(
                "task='multilabel' is not supported: active learning needs one label per row, not multi-label targets"
            )
        is_classification_metric(metric)  # rejects an unknown metric before any row is labeled
        dataset = as_dataset(pool, target)
        path = None if project is None else Path(project).expanduser()
        stored_settings = Project(path).read_settings() if path and path.is_file() else {}
        if stored_options := stored_settings.get("options"):
            metric = metric or stored_options["metric"]
            task = task or stored_options["task"]
            target = stored_settings["target"] if dataset.target is None else dataset.target
            dataset = replace(dataset, target=target, kinds=dataset.kinds or stored_settings["kinds"])
        # A project of release 0.1.0 has no stored read options.
        read_options = stored_settings.get("reading", {"is_verbatim": bool(stored_options)})
        read_options |= {name: value for name in ("encoding", "sheet") if (value := getattr(dataset, name)) is not None}
        self._pool = Pool(dataset, ReadOptions(**read_options))
        self._options = Options(
            metric, as_task(task), store=as_store(store), seed=seed, progress=False, writes_to_store=False
        )
        check_strategy(strategy, PLACEHOLDER_LABELS, self._options)
        self._project = Project(path)
        self._check_pool_is_unchanged()
        is_path = isinstance(dataset.data, str | os.PathLike)
        self.pool_path = Path(dataset.data).expanduser().absolute() if is_path else None
        settings = {"metric": metric if isinstance(metric, str) else None, "task": task, "strategy": strategy}
        self._project.write_settings(
            pool=self.pool_path and str(self.pool_path),
            target=self._pool.target,
            kinds=self._pool.kinds,
            reading=read_options,
            options=settings | {"seed": seed},
        )
        self._selector = QuerySelector(self._pool, self._project, self._options, strategy)

    @classmethod
    def open(cls, project: str | os.PathLike[str], store: Store | str | os.PathLike[str] | None = "default") -> Self:
        """Resume a project whose pool is a file or a directory.

        Args:
            project: The project's SQLite file.
            store: The anchor store that proposes pipelines.

        Returns:
            A learner with the project's pool, options and labels.

        Raises:
            AutoMLError: If `project` does not exist, or its pool was passed in memory.
        """
        if not (path := Path(project).expanduser()).is_file():
            raise AutoMLError(f"there is no labeling project {path}")
        if not (settings := Project(path).read_settings()).get("pool"):
            raise AutoMLError(f"the pool of {path} was not a file. Pass it again: ActiveLearner(pool, project=...)")
        pool = Dataset(settings["pool"], target=settings["target"], kinds=settings["kinds"])
        return cls(pool, project=path, store=store, **settings["options"])

    def query(self, n: int = 1) -> np.ndarray:
        """Select the rows of the pool to label next.

        No row is queried twice. `pending` lists the queried rows that have no answer yet.

        Args:
            n: The maximum number of rows.

        Returns:
            The ids of the rows.

        Raises:
            AutoMLError: If `n` is not a positive integer.
        """
        with limit_native_threads():
            rows = self._selector.select_from_pool(self._read_state(), _validate_count(n))
        return self._record_queries(rows, Event.ASKED)

    def audit(self, n: int = 100) -> np.ndarray:
        """Select random rows as a test set, on which `status` computes an unbiased score.

        Their labels are excluded from training until `finish`.

        Args:
            n: The maximum number of rows.

        Returns:
            The ids of the rows.

        Raises:
            AutoMLError: If `n` is not a positive integer.
        """
        rows = self._selector.select_at_random(self._read_state(), _validate_count(n))
        return self._record_queries(rows, Event.AUDITED)

    def offer(self, rows: Any, rate: float = 0.1) -> pd.Series:
        """Select the most informative rows of a stream, and add them to the project as pending.

        Args:
            rows: The next rows of the stream, with the pool's columns.
            rate: The maximum query rate: the selected rows divided by all rows offered to this learner so far.

        Returns:
            The new ids of the selected rows, indexed like `rows`, or by position if `rows` has no index.

        Raises:
            AutoMLError: If `rate` is not between 0 and 1.
        """
        if not (isinstance(rate, Real) and 0 <= rate <= 1):
            raise AutoMLError(f"rate must be a fraction from 0 to 1, not {rate!r}")
        schema, _ = self._pool.encoded
        raw_table = schema.select_used_columns(schema.load_rows(rows))
        with limit_native_threads():
            selected_indices, frame = self._selector.select_from_stream(self._read_state(), raw_table, rate)
        has_row_index = isinstance(rows, pd.DataFrame | pd.Series) and len(rows) == len(raw_table)
        index = rows.index[selected_indices] if has_row_index else selected_indices
        return pd.Series(self._add_and_query_rows(frame), index=index, dtype=object)

    def synthesize(self, n: int = 1) -> np.ndarray:
        """Create table rows or images on which the model is uncertain, and add them to the project as pending.

        Args:
            n: The maximum number of rows.

        Returns:
            The ids of the new rows. Pass them to `rows` to get their contents.

        Raises:
            AutoMLError: If there is no model yet, or the pool has only text, audio, video or series.
        """
        with limit_native_threads():
            return self._add_and_query_rows(self._selector.synthesize_rows(self._read_state(), _validate_count(n)))

    def teach(self, ids: Any, labels: Any, *, new_classes: bool = False, origin: str | None = None) -> int:
        """Add or correct labels. Either all of them are stored or none.

        Args:
            ids: The ids of the rows.
            labels: A label for each id. A missing value skips its row.
            new_classes: Whether to accept a new class that looks like a misspelling of a known one.
            origin: A name for the source of the labels, such as a file name. A label that is unchanged since the last
                call with this `origin` is ignored, so importing a file again keeps any later corrections.

        Returns:
            The number of rows whose answer changed.

        Raises:
            DataError: If an id is unknown or has conflicting labels, a label is invalid, or the lengths differ.
        """
        with self._project.open_transaction():
            state = self._read_state()
            rows = self._pool.find_rows(ids)
            cells = np.asarray(labels, object).ravel().tolist()
            if len(rows) != len(cells):
                raise DataError(f"there are {len(rows):,} ids but {len(cells):,} labels. Nothing was changed.")
            new_labels = [None if pd.isna(cell) is True or cell == "" else to_python_scalar(cell) for cell in cells]
            self._validate_labels(new_labels, state, new_classes)
            answers = dict(zip(rows, new_labels, strict=True))
            if conflicting_rows := [row for row, label in zip(rows, new_labels, strict=True) if answers[row] != label]:
                conflicting_ids = self._pool.get_ids(conflicting_rows).tolist()
                raise DataError(f"id {format_values(conflicting_ids, 5)} has two labels. Nothing was changed.")
            current_answers = state.labels | dict.fromkeys(state.skipped)
            new_answers = _find_changes(answers, self._project.read_answers(origin) if origin else current_answers)
            digests = self._pool.compute_digests(new_answers)
            events = (Event.SKIPPED if label is None else Event.LABELED for label in new_answers.values())
            self._project.append_events(zip(new_answers, digests, events, new_answers.values(), strict=True), origin)
        return len(_find_changes(new_answers, current_answers))

    def skip(self, ids: Any) -> None:
        """Leave rows unlabeled, and exclude them from future queries.

        Args:
            ids: The ids of the rows.

        Raises:
            DataError: If an id is unknown.
        """
        self.teach(ids, [None] * (1 if np.isscalar(ids) else len(ids)))

    def undo(self) -> np.ndarray:
        """Undo the latest `teach` or `skip`.

        Returns:
            The ids of the affected rows.
        """
        return self._pool.get_ids(self._project.undo_last_answers())

    def rows(self, ids: Any) -> pd.DataFrame:
        """Look up rows of the pool, or offered or synthesized rows.

        Args:
            ids: The ids of the rows.

        Returns:
            The feature columns, indexed by id.

        Raises:
            DataError: If an id is unknown.
        """
        self._read_state()  # loads the rows that other processes have added
        row_numbers = self._pool.find_rows(ids)
        return self._pool.take_rows(row_numbers).frame.set_axis(self._pool.get_ids(row_numbers))

    @property
    def pending(self) -> np.ndarray:
        """The ids of the rows that have been queried but not answered."""
        return self._pool.get_ids(self._read_state().pending)

    @property
    def labels(self) -> pd.Series:
        """All labels so far, by id."""
        labels = self._read_state().labels
        return create_label_frame(list(labels.values()), "label")["label"].set_axis(self._pool.get_ids(labels))

    @property
    def classes(self) -> list[Any]:
        """The declared classes, then the others in the order of their first label. Empty for regression."""
        labels = [*self._project.read_settings().get("classes", ()), *self._read_state().labels.values()]
        return list(dict.fromkeys(labels)) if labels and is_classification(labels, self._options) else []

    def declare(self, classes: Iterable[Any]) -> None:
        """Declare classes in advance, for the labeling page's keyboard shortcuts and the misspelling check.

        Args:
            classes: The class labels. Other classes can still be added later.
        """
        self._options = self._selector.options = replace(self._options, task=self._options.task or Task.MULTICLASS)
        options = self._project.read_settings()["options"] | {"task": self._options.task}
        self._project.write_settings(classes=list(map(to_python_scalar, classes)), options=options)

    @property
    def model(self) -> Model:
        """The current model, fitted on all labels except those of the audit rows.

        Raises:
            AutoMLError: If there are fewer than four labels, or fewer than two distinct labels.
        """
        with limit_native_threads():
            if (committee := self._selector.get_committee(self._read_state())) is None:
                raise AutoMLError("there is no model yet: at least 4 labels with 2 distinct values are required")
            return committee.model

    def status(self) -> Status:
        """Summarize the progress of the project.

        Returns:
            The row and class counts. With at least 10 labeled audit rows, also the score on them, its 95% interval,
            the learning curve, and a hint on whether more labels help.
        """
        state = self._read_state()
        audit_labels = {row: label for row, label in state.labels.items() if row in state.audit_rows}
        status = Status(
            pool=len(self._pool),
            labelled=len(state.labels),
            pending=len(state.pending),
            skipped=len(state.skipped),
            audited=len(audit_labels),
            classes=dict(Counter(state.labels.values()).most_common()) if self.classes else {},
        )
        with limit_native_threads():
            if not audit_labels or self._selector.get_committee(state) is None:
                return status
            features = self._selector.features
            plan = CommitteePlan(*self._project.read_settings()["plan"])

            def fit_committee(labels: Mapping[int, Any]) -> Committee | None:
                data = build_training_data(labels, features, self._options)
                return Committee(data, features, plan, self._options) if data else None

            return add_audit_scores(
                status,
                state.training_labels,
                fit_committee,
                audit_table=features.take_rows(list(audit_labels)),
                audit_labels=list(audit_labels.values()),
            )

    def finish(self, time_budget: float = 60, **options: Any) -> tuple[Model, pd.DataFrame]:
        """Run a full search on all labels, including those of the audit rows, and label the whole pool.

        Args:
            time_budget: The time budget of the search, in seconds.
            **options: Other keyword arguments of `automl.fit`.

        Returns:
            The model, and a DataFrame that is indexed like the pool. Its columns are `label`, `source` (`"given"` or
            `"predicted"`), and `confidence`, the model's probability of that label, which is NaN for regression.

        Raises:
            AutoMLError: If there are no labels.
        """
        labels = self._read_state().labels
        if not labels:
            raise AutoMLError("there are no labels yet; call teach() before finish()")
        y = create_label_frame(list(labels.values()), self._pool.target or "label")
        inferred_task = Task.MULTICLASS if is_classification(list(labels.values()), self._options) else Task.REGRESSION
        task = self._options.task or inferred_task
        schema, _ = self._pool.encoded
        kinds = {column.name: column.get_declared_kind() for column in schema.columns}
        dataset = Dataset((replace(self._pool.take_rows(labels), has_column_names=True), y), kinds=kinds)
        options = {"task": task, "store": self._options.store, "seed": self._options.seed, **options}
        model = fit(dataset, self._options.metric, time_budget=time_budget, **options)
        summary = replace(model.summary, notes=(*model.summary.notes, SAMPLING_BIAS_NOTE))
        model.description = replace(model.description, summary=summary)
        return model, _label_pool(self._pool, model, given_labels=y.iloc[:, 0].set_axis(list(labels)))

    def get_project_id(self) -> str:
        """Get the project's identifier, which exported sheets contain. It is created on first use.

        Returns:
            A random identifier that starts with `project-`.
        """
        with self._project.open_transaction():
            if "id" not in self._project.read_settings():
                self._project.write_settings(id=f"project-{uuid.uuid4().hex[:12]}")
            return self._project.read_settings()["id"]

    def was_asked(self, ids: Any) -> np.ndarray:
        """Check which rows have been queried or answered.

        Args:
            ids: The ids of the rows.

        Returns:
            A boolean for each id.

        Raises:
            DataError: If an id is unknown.
        """
        queried_rows = self._read_state().digests
        return np.array([row in queried_rows for row in self._pool.find_rows(ids)], bool)

    def _read_state(self) -> ProjectState:
        """Read the state from the project, since another process may have changed it."""
        with self._project.lock:
            state = self._project.read_state()
            self._pool.added_rows += self._project.read_added_rows(offset=len(self._pool.added_rows))
        initial_labels = {row: label for row, label in self._pool.initial_labels.items() if row not in state.skipped}
        state.labels = initial_labels | state.labels
        return state

    def _record_queries(self, rows: Iterable[int], event: Event) -> np.ndarray:
        """Log the rows that no other process has queried meanwhile, and return their ids."""
        with self._project.open_transaction():
            queried_rows = self._project.read_state().digests
            rows = [int(row) for row in rows if row not in queried_rows]
            digests = self._pool.compute_digests(rows)
            self._project.append_events((row, digest, event, None) for row, digest in zip(rows, digests, strict=True))
        return self._pool.get_ids(rows)

    def _add_and_query_rows(self, frame: pd.DataFrame) -> np.ndarray:
        with self._project.open_transaction():
            rows = self._project.add_rows(
                {name: serialize_cell(cell) for name, cell in row.items()} for row in frame.to_dict("records")
            )
            self._read_state()
            return self._record_queries(rows, Event.ASKED)

    def _validate_labels(self, labels: list[Any], state: ProjectState, new_classes: bool) -> None:
        known_labels = [*self.classes, *state.labels.values()]
        numbers = [label for label in (*known_labels, *labels) if isinstance(label, int | float)]
        is_inferred_regression = (
            len(numbers) >= MIN_REGRESSION_LABELS and not new_classes and not is_classification(numbers, self._options)
        )
        is_declared_regression = not is_classification(PLACEHOLDER_LABELS, self._options)
        expects_numbers = is_inferred_regression or is_declared_regression
        check_labels(labels, known_labels, expects_numbers=expects_numbers, new_classes=new_classes)

    def _check_pool_is_unchanged(self) -> None:
        digests = {row: digest for row, digest in self._read_state().digests.items() if row >= 0}
        if digests and (
            max(digests) >= len(self._pool) or self._pool.compute_digests(digests) != list(digests.values())
        ):
            raise DataError(
                f"the queried rows of {self._project.path} have changed or moved in {self._pool.raw_table.title}. "
                f"Pass the project's original pool; rows may only be appended to it."
            )


def _label_pool(pool: Pool, model: Model, given_labels: pd.Series) -> pd.DataFrame:
    """Return the given or predicted label of each row of `pool`. `given_labels` is indexed by row number."""
    is_regression = model.task is Task.REGRESSION
    predictions = model.predict_frame(replace(pool.raw_table, has_column_names=True), proba=not is_regression)
    given_labels = given_labels[given_labels.index >= 0]  # excludes the added rows
    labels = predictions.iloc[:, 0].copy()
    labels[given_labels.index] = given_labels
    confidence = np.full(len(labels), np.nan)
    if not is_regression:
        class_indices = pd.Index(model.classes_).get_indexer(labels)
        confidence = predictions.iloc[:, 1:].to_numpy()[labels.index, class_indices]
    label_sources = np.where(labels.index.isin(given_labels.index), "given", "predicted")
    return pd.DataFrame({"label": labels, "source": label_sources, "confidence": confidence}).set_axis(pool.index)


def _validate_count(n: int) -> int:
    if not (isinstance(n, Integral) and n > 0):
        raise AutoMLError(f"n must be a positive integer, not {n!r}")
    return n


def _find_changes(answers: dict[int, Any], previous_answers: dict[int, Any]) -> dict[int, Any]:
    return {
        row: label for row, label in answers.items() if row not in previous_answers or previous_answers[row] != label
    }
