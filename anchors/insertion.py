"""Inserting the records of a run into the database."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from anchors.columns import to_row
from anchors.records import Result, Run, Trial

if TYPE_CHECKING:
    from sqlite_utils import Database


def insert_run(database: Database, run: Run) -> None:
    """Insert `run` and its dataset, unless they exist."""
    start_time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M:%S")
    database.table("datasets").insert(to_row(run.metafeatures), ignore=True)
    database.table("runs").insert(to_row(run, dataset=run.metafeatures.fingerprint, started=start_time), ignore=True)


def insert_trial(database: Database, run_id: str, trial: Trial) -> None:
    genome = trial.genome
    database.table("genomes").insert({"id": genome.id, "json": genome.to_json(), "pipeline": str(genome)}, ignore=True)
    row = to_row(trial, run=run_id, genome=genome.id, fold_scores=json.dumps(trial.fold_scores))
    database.table("trials").insert(row)


def insert_result(database: Database, run_id: str, result: Result) -> None:
    database.table("runs").update(run_id, {"score": result.score, "seconds": result.seconds, "status": result.status})
    for trial_number, weight in result.weights.items():
        database.table("trials").update((run_id, trial_number), {"weight": weight})
    database.table("lessons").insert_all(to_row(effect, run=run_id) for effect in result.mutation_effects)
