"""The `Store` class: recording runs, and querying, merging and deleting them."""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate

from platformdirs import user_data_path

from anchors.columns import parse_metafeatures
from anchors.database import LOCK_TIMEOUT_SECONDS, StoreError, open_for_reading, open_for_writing, open_snapshot
from anchors.insertion import insert_result, insert_run, insert_trial
from anchors.maintenance import delete_runs, merge_runs
from anchors.records import MetaFeatures, Result, Run, Trial
from search_spaces import Genome

if TYPE_CHECKING:
    from pandas import DataFrame

SHIPPED = Path(__file__).with_name("shipped.db")
"""The path of the bundled store, which is part of the package and is never written by a fit."""


class _NotFoundError(StoreError):
    """No run, dataset or genome matches an id or a name."""


def _fall_back_to_bundled[**Parameters, Return](
    method: Callable[Concatenate[Store, Parameters], Return],
) -> Callable[Concatenate[Store, Parameters], Return]:
    """Make `method` retry on the bundled store if it raises `_NotFoundError`."""

    @wraps(method)
    def call_with_fallback(store: Store, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Return:
        try:
            return method(store, *args, **kwargs)
        except _NotFoundError:
            for bundled_store in store.list_stores()[1:]:
                with suppress(_NotFoundError):
                    return method(bundled_store, *args, **kwargs)
            raise

    return call_with_fallback


class Store:
    """A SQLite file of runs and their trials. The file is created by the first write.

    Args:
        path: The file. `"default"` is `$AUTOML_STORE`, or else a file in the user's data directory. With `None`,
            there is no file and nothing is recorded.
        shipped: Whether warm starts and queries also read the bundled store, `anchors.SHIPPED`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = "default", shipped: bool = True) -> None:
        if path == "default":
            path = os.environ.get("AUTOML_STORE") or user_data_path("anchor-automl") / "anchors.db"
        self.path = None if path is None else Path(path).expanduser().absolute()
        self.shipped = shipped

    def __repr__(self) -> str:
        path = None if self.path is None else str(self.path)
        return f"Store({path!r})" if self.shipped else f"Store({path!r}, shipped=False)"

    def runs(self) -> "DataFrame":
        """List the runs in this store, latest first.

        Returns:
            One row for each fit, with the columns `run`, `started`, `dataset`, `name`, `task`, `rows`, `columns`,
            `metric`, `score`, `trials`, `seconds` and `status`.

        Raises:
            StoreError: If the store cannot be read.
        """
        return self.query(
            """SELECT id AS run, started, dataset, name, task, rows, columns, metric, score,
                      (SELECT count(*) FROM trials WHERE run = id) AS trials, seconds, status
               FROM runs JOIN datasets ON fingerprint = dataset ORDER BY started DESC, runs.rowid DESC"""
        )

    @_fall_back_to_bundled
    def trials(self, run: str) -> "DataFrame":
        """List the trials of a run, best first.

        Args:
            run: The run's id (`model.summary.run`), or a prefix of it.

        Returns:
            One row for each trial, with the columns `number`, `score`, `weight`, `seconds`, `state`, `cause`,
            `origin`, `parent`, `genome` and `pipeline`.

        Raises:
            StoreError: If `run` does not match exactly one run.
        """
        return self.query(
            """SELECT number, score, weight, seconds, state, cause, origin, parent, genome, pipeline
               FROM anchors WHERE run = ? ORDER BY loss NULLS LAST, number""",
            [self._resolve_run_id(run)],
        )

    @_fall_back_to_bundled
    def lineage(self, run: str, number: int | None = None) -> "DataFrame":
        """List a trial and its ancestors, oldest first.

        Args:
            run: The run's id, or a prefix of it.
            number: The trial's number. Defaults to the run's best trial.

        Returns:
            One row for each trial, with the columns `number`, `origin` (the mutation that created it), `score`,
            `weight`, `state`, `genome` and `pipeline`.

        Raises:
            StoreError: If `run` does not match exactly one run, or the run has no trial `number`.
        """
        trials = self.query(
            """WITH RECURSIVE lineage (number) AS (
                   SELECT coalesce(?2, (SELECT number FROM anchors WHERE run = ?1 ORDER BY loss NULLS LAST, number))
                   UNION SELECT parent FROM trials JOIN lineage USING (number) WHERE run = ?1)
               SELECT number, origin, score, weight, state, genome, pipeline
               FROM anchors WHERE run = ?1 AND number IN lineage ORDER BY number""",
            [self._resolve_run_id(run), None if number is None else int(number)],
        )
        if trials.empty and number is not None:
            raise StoreError(f"run {run!r} has no trial {number}; list its trials with `automl anchors show`")
        return trials

    @_fall_back_to_bundled
    def best(self, dataset: str, metric: str | None = None) -> "DataFrame":
        """List the pipelines of all runs on a dataset, best first for each metric.

        Scores on different rows are not comparable, so the order is by `rank`: the mean of a pipeline's percentile
        rank within each run, from 0 (best) to 1. A pruned trial ranks below every finished one.

        Args:
            dataset: A prefix of a fingerprint (`model.summary.dataset`), or a name, which selects every fingerprint
                recorded under that name.
            metric: The metric whose runs to include. Defaults to all metrics.

        Returns:
            One row for each metric and pipeline, with the columns `metric`, `score`, `seconds`, `runs`, `genome`,
            `pipeline`, `rank` and `dataset`. `dataset` is the latest fingerprint on which the pipeline finished, and
            `score` and `seconds` were measured on it.

        Raises:
            StoreError: If `dataset` is neither a known name nor a unique fingerprint prefix.
        """
        return self.query(
            """WITH results AS (
                    SELECT run, run_ids.key AS age, dataset, metric, genome, pipeline, min(loss) AS loss, score, seconds
                    FROM json_each(?1) AS run_ids JOIN anchors ON run = run_ids.value
                    WHERE run IN (SELECT id FROM searches) AND metric = coalesce(?2, metric)
                          AND state IN ('finished', 'outraced')
                    GROUP BY run, genome),
                ranked AS (
                    SELECT *, (cume_dist() OVER run_order + (rank() OVER run_order - 1.0)
                               / count(*) OVER (PARTITION BY run)) / 2 AS percentile,
                           first_value(dataset) OVER (PARTITION BY metric, genome ORDER BY loss ISNULL, age) AS latest
                    FROM results WINDOW run_order AS (PARTITION BY run ORDER BY loss NULLS LAST))
                SELECT metric, avg(score) FILTER (WHERE dataset = latest) AS score,
                       avg(seconds) FILTER (WHERE dataset = latest AND loss NOTNULL) AS seconds, count(*) AS runs,
                       genome, pipeline, avg(percentile) AS rank, latest AS dataset
                FROM ranked GROUP BY metric, genome HAVING count(loss) ORDER BY metric, rank, runs DESC, min(age)""",
            [json.dumps(self._list_run_ids(dataset)), metric],
        )

    def similar(self, dataset: str | MetaFeatures) -> "DataFrame":
        """List the other datasets, including the bundled ones, nearest first.

        Args:
            dataset: A prefix of a fingerprint, a name, or a dataset's meta-features. A name selects the latest
                fingerprint recorded under it.

        Returns:
            One row for each dataset, with the columns `distance`, `name`, `runs` and `shipped`, followed by those of
            the table `datasets`.

        Raises:
            StoreError: If `dataset` is neither a known name nor a unique fingerprint prefix.
        """
        from pandas import DataFrame

        from anchors.similarity import compute_distances

        metafeatures = dataset if isinstance(dataset, MetaFeatures) else self._load_metafeatures(dataset)
        rows = []
        for store in self.list_stores():
            with open_for_reading(store.path) as connection:
                distances = compute_distances(connection, metafeatures)
                cursor = connection.execute(
                    """SELECT max(name) AS name, count(*) AS runs, ? AS shipped, datasets.* FROM datasets
                       JOIN runs ON dataset = fingerprint WHERE fingerprint != ? GROUP BY fingerprint""",
                    [store.path == SHIPPED, metafeatures.fingerprint],
                )
                rows += [(distances[row["fingerprint"]], *row) for row in cursor]
        datasets = DataFrame(rows, columns=["distance", *_list_column_names(cursor)])
        return datasets.astype({"shipped": bool}).sort_values("distance", kind="stable", ignore_index=True)

    @_fall_back_to_bundled
    def components(self, dataset: str | None = None) -> "DataFrame":
        """List the statistics of each component.

        Args:
            dataset: A prefix of a fingerprint, or a name. Defaults to all datasets in this store.

        Returns:
            One row for each component, with the columns `stage`, `component`, `runs`, `trials`, `weight` (its mean
            ensemble weight in the runs that evaluated it), `failures` and `seconds` (the mean of its trials).

        Raises:
            StoreError: If `dataset` is neither a known name nor a unique fingerprint prefix.
        """
        return self.query(
            """SELECT stage, component, count(DISTINCT run) AS runs, count(*) AS trials,
                      total(weight) / count(DISTINCT run) AS weight,
                      sum(state IN ('failed', 'crashed', 'timeout')) AS failures, avg(seconds) AS seconds
               FROM trials JOIN genes USING (genome)
               WHERE run IN (SELECT id FROM searches) AND (?1 IS NULL OR run IN (SELECT value FROM json_each(?1)))
               GROUP BY stage, component ORDER BY stage, 5 DESC, component""",
            [None if dataset is None else json.dumps(self._list_run_ids(dataset))],
        )

    @_fall_back_to_bundled
    def genome(self, genome: str) -> Genome:
        """Load a genome. Pass it to `SearchSpace(starts=[...])` to fit its pipeline again.

        Args:
            genome: The genome's id, or a prefix of it.

        Returns:
            The genome.

        Raises:
            StoreError: If `genome` does not match exactly one genome, or its stored JSON is invalid.
        """
        genome_json = self._query_by_prefix("genome", genome, "SELECT json FROM genomes WHERE instr(id, ?1) = 1")
        try:
            return Genome.from_json(genome_json)
        except ValueError as error:
            raise StoreError(f"genome {genome!r} in {self.path} is corrupt: {error}") from error

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> "DataFrame":
        """Run a read-only SQL statement on this store's file.

        Args:
            sql: One `SELECT` statement.
            parameters: The values of its placeholders.

        Returns:
            The selected rows.

        Raises:
            StoreError: If the statement is invalid or would write, or the store cannot be read.
        """
        from pandas import DataFrame

        with open_for_reading(self.path) as connection:
            cursor = connection.execute(sql, parameters)
            return DataFrame(map(tuple, cursor), columns=_list_column_names(cursor))

    def merge(self, other: Store | str | os.PathLike[str], run: str | None = None) -> int:
        """Add the runs of another store, in one transaction. Merging the same runs again adds nothing.

        Args:
            other: The store to read, or its path.
            run: The id of the only run to add, or a prefix of it. Defaults to all runs.

        Returns:
            The number of new trials.

        Raises:
            StoreError: If `other` is missing or corrupt, `run` does not match exactly one of its runs, or this store
                cannot be written.
        """
        other = other if isinstance(other, Store) else Store(other)
        if not (other.path and other.path.exists()):
            raise StoreError(f"cannot merge {other.path}: the file does not exist")
        run_id = run and other._resolve_run_id(run)
        with open_snapshot(other.path) as source, open_for_writing(self.path) as database:
            try:
                return merge_runs(source, database.conn, run_id)
            except sqlite3.Error as error:
                raise StoreError(f"cannot merge {other.path} into {self.path}: {error}") from error

    def forget(self, *, run: str | None = None, dataset: str | None = None) -> int:
        """Delete a run, or all runs on a dataset, and overwrite their bytes in the file.

        Args:
            run: The run's id, or a prefix of it.
            dataset: A prefix of a fingerprint, or a name.

        Returns:
            The number of deleted runs.

        Raises:
            StoreError: If both or neither of `run` and `dataset` are given, or the argument has no unique match.
        """
        if run is not None and dataset is None:
            run_ids = [self._resolve_run_id(run)]
        elif dataset is not None and run is None:
            run_ids = self._list_run_ids(dataset)
        else:
            raise StoreError(f"pass exactly one of run and dataset; got run={run!r} and dataset={dataset!r}")
        with open_for_writing(self.path) as database:
            delete_runs(database.conn, run_ids)
        return len(run_ids)

    def list_stores(self) -> list[Store]:
        """Return this store, followed by the bundled store if `shipped` is true."""
        return [self, Store(SHIPPED, shipped=False)] if self.shipped and self.path != SHIPPED else [self]

    def record_run(
        self, run: Run, trials: Iterable[Trial], result: Result | None = None, timeout: float = LOCK_TIMEOUT_SECONDS
    ) -> None:
        """Insert `run` if it is new, its `trials`, and its `result` if given, in one transaction."""
        with open_for_writing(self.path, timeout) as database:
            insert_run(database, run)
            for trial in trials:
                insert_trial(database, run.id, trial)
            if result:
                insert_result(database, run.id, result)

    def write_snapshot(self, path: Path) -> None:
        """Write a consistent copy of the store to the new file `path`."""
        if path.exists():
            raise StoreError(f"cannot copy the store to {path}: the file exists")
        with open_for_reading(self.path) as connection, closing(sqlite3.connect(path)) as snapshot:
            connection.backup(snapshot)

    @_fall_back_to_bundled
    def _load_metafeatures(self, dataset: str) -> MetaFeatures:
        sql = "SELECT datasets.* FROM datasets JOIN runs ON dataset = fingerprint WHERE id = ?"
        rows = self.query(sql, self._list_run_ids(dataset)[:1])
        return parse_metafeatures(rows.iloc[0].to_dict())

    def _resolve_run_id(self, prefix: str) -> str:
        return self._query_by_prefix("run", prefix, "SELECT id FROM runs WHERE instr(id, ?1) = 1")

    def _list_run_ids(self, dataset: str) -> list[str]:
        """Return the ids of the runs on `dataset`, latest first. A name takes precedence over a fingerprint prefix."""
        fingerprints = self.query("SELECT DISTINCT dataset FROM runs WHERE name = ?", [dataset])["dataset"].tolist()
        if not fingerprints:
            sql = "SELECT fingerprint FROM datasets WHERE instr(fingerprint, ?1) = 1"
            fingerprints = [self._query_by_prefix("dataset", dataset, sql)]
        runs = self.query(
            "SELECT id FROM runs WHERE dataset IN (SELECT value FROM json_each(?)) ORDER BY started DESC, rowid DESC",
            [json.dumps(fingerprints)],
        )
        return list(runs["id"])

    def _query_by_prefix(self, record_type: str, prefix: str, sql: str) -> str:
        """Return the single value that `sql` selects for `prefix`."""
        matches = self.query(sql, [prefix or None])  # an empty prefix must match nothing
        if matches.empty:
            raise _NotFoundError(f"no {record_type}s in {self.path} match {prefix!r}; see `automl anchors runs`")
        if len(matches) > 1:
            raise StoreError(f"{len(matches)} {record_type}s in {self.path} match {prefix!r}; use a longer prefix")
        return str(matches.iloc[0, 0])


def _list_column_names(cursor: sqlite3.Cursor) -> list[str]:
    return [column[0] for column in cursor.description or ()]
