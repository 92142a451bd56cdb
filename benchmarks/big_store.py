"""Time the warm start and `automl anchors best` on a synthetic store of a million trials."""

import argparse
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from random import Random
from typing import Any

from anchors import MetaFeatures, MutationEffect, Run, State, Store, Trial
from anchors.columns import to_row
from anchors.warm_start import load_warm_start
from search_spaces import Genome, SearchSpace, Task
from search_spaces.mutation import MutationContext, mutate

GENOME_COUNT = 100_000
TRIALS_PER_RUN = 200
SHARED_GENOME_COUNT = 10  # the number of genomes that every run evaluates
EFFECTS_PER_RUN = 250
FOLD_COUNT = 5


def generate_genomes(rng: Random) -> list[Genome]:
    space = SearchSpace()
    genomes = space.list_default_genomes()
    while len(genomes) < GENOME_COUNT:
        offspring, _ = mutate(rng.choice(genomes), MutationContext(space, rng))
        genomes.append(offspring)
    return genomes


def generate_metafeatures(index: int, rng: Random) -> MetaFeatures:
    return MetaFeatures(
        fingerprint=f"{index:08}",
        task=Task.BINARY,
        row_count=int(10 ** rng.uniform(2.5, 6)),
        column_count=int(10 ** rng.uniform(0.5, 2.5)),
        output_count=1,
        categorical_fraction=0.2,
        max_cardinality=9,
        missing_fraction=0,
        imbalance=rng.random(),
    )


def create_run(metafeatures: MetaFeatures) -> Run:
    return Run(
        metafeatures, name=None, metric="roc_auc", greater_is_better=True, time_budget=60, seed=0, fold_count=FOLD_COUNT
    )


def generate_trial_row(run_id: str, number: int, genome: Genome, rng: Random) -> dict[str, Any]:
    score = rng.random()
    parent = 0 if number > 20 else None
    trial = Trial(number, genome, origin="any", parent=parent, state=State.FINISHED, seconds=rng.random(), score=score)
    weight = 0.2 if number % 40 == 0 else 0
    return to_row(trial, run=run_id, genome=genome.id, fold_scores=json.dumps([score] * FOLD_COUNT), weight=weight)


def generate_effect_row(run_id: str, index: int, rng: Random) -> dict[str, Any]:
    effect = MutationEffect(
        feature_name=f"feature {index}",
        gain=rng.random(),
        gain_confidence=0.5,
        log_cost=rng.random(),
        cost_confidence=0.5,
        failure_probability=0,
    )
    return to_row(effect, run=run_id)


def insert_rows(connection: sqlite3.Connection, table: str, rows: list[dict[str, Any]]) -> None:
    columns = ", ".join(rows[0])
    placeholders = ", ".join(f":{column}" for column in rows[0])
    connection.executemany(f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({placeholders})", rows)


def fill_store(store: Store, run_count: int, dataset_count: int) -> Run:
    """Insert synthetic runs in bulk, and return a run on the first dataset."""
    rng = Random(0)
    genomes = generate_genomes(rng)
    datasets = [generate_metafeatures(index, rng) for index in range(dataset_count)]
    first_run = create_run(datasets[0])
    store.record_run(first_run, [])  # creates the schema
    with closing(sqlite3.connect(store.path)) as connection, connection:
        insert_rows(connection, "datasets", [to_row(metafeatures) for metafeatures in datasets])
        genome_rows = [{"id": genome.id, "json": genome.to_json(), "pipeline": str(genome)} for genome in genomes]
        insert_rows(connection, "genomes", genome_rows)
        for run_index in range(run_count):
            run = create_run(datasets[run_index % dataset_count])
            run_row = to_row(run, dataset=run.metafeatures.fingerprint, unsuited="[]", started=f"{run_index:09}")
            insert_rows(connection, "runs", [run_row | {"score": 0.9, "seconds": 60, "status": "finished"}])
            run_genomes = genomes[:SHARED_GENOME_COUNT] + rng.sample(genomes, TRIALS_PER_RUN - SHARED_GENOME_COUNT)
            trial_rows = [generate_trial_row(run.id, number, genome, rng) for number, genome in enumerate(run_genomes)]
            insert_rows(connection, "trials", trial_rows)
            effect_rows = [generate_effect_row(run.id, index, rng) for index in range(EFFECTS_PER_RUN)]
            insert_rows(connection, "lessons", effect_rows)
    return first_run


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5000, help="the number of runs")
    parser.add_argument("--datasets", type=int, default=1000, help="the number of datasets")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        store = Store(Path(directory, "anchors.db"))
        run = fill_store(store, arguments.runs, arguments.datasets)
        space = SearchSpace()

        start_time = time.perf_counter()
        load_warm_start(store, run, space)
        warm_start_seconds = time.perf_counter() - start_time

        command = [sys.executable, "-m", "automl", "anchors", "best", run.metafeatures.fingerprint]
        start_time = time.perf_counter()
        subprocess.run([*command, "--store", store.path], check=True, capture_output=True)
        query_seconds = time.perf_counter() - start_time

        print(f"{arguments.runs * TRIALS_PER_RUN:,} trials, {store.path.stat().st_size / 1e6:.0f} MB")
        print(f"warm start {warm_start_seconds:.2f} s, anchors best {query_seconds:.2f} s")


if __name__ == "__main__":
    main()
