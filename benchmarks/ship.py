"""Build the bundled store: search each table, then evaluate the searches' ensemble members on every table.

The second step gives the performance matrix. An interrupted build resumes at the first table that has no result.
"""

import argparse
import math
import signal
import sqlite3
import sys
import warnings
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice, zip_longest
from pathlib import Path
from random import Random
from typing import Any

import pandas as pd
from sklearn.model_selection import KFold, StratifiedKFold

import automl
from anchors import SHIPPED, Store
from anchors.database import open_for_reading
from anchors.history import PastRun, load_latest_runs
from anchors.transfer import GenomeTransfer
from automl.api import search_model
from automl.fitting import launch_fit
from automl.limits import get_allotted_cores
from automl.search.budget import Budget
from automl.search.config import SearchConfig
from automl.search.context import SearchContext
from automl.search.options import Options
from automl.search.pruners import NopPruner
from automl.search.samplers.fixed import FixedSampler
from automl.search.samplers.portfolio import Portfolio, PortfolioSampler
from automl.search.samplers.protocol import Sampler
from search_spaces import Genome, SearchSpace, Task
from search_spaces.mutation import remove_ineffective_steps
from search_spaces.space import load_builtin_components

MAX_SEARCH_ROWS = 8000
MAX_MATRIX_ROWS = 20_000
MAX_CELLS = 2_000_000
MIN_VALIDATION_ROWS = 3000
MAX_FOLD_COUNT = 5
MAX_TRIAL_SECONDS = 10  # the limit for all folds of one genome in the matrix
SEARCH_CONFIG = SearchConfig(max_similar_candidates=5)  # few candidates, so that a search has time left for evolution
# Mutation effects that match this SQL condition are omitted from the bundled store.
LOW_CONFIDENCE_CONDITION = "gain_sureness < 0.25 AND cost_sureness < 0.8 AND failure < 0.02"
MEDIA_COMPONENTS = [
    component.name
    for component in load_builtin_components()
    if component.reads or component.name in ("ridge", "linear_svm")
]
# The tabular components of the base install.
TABULAR_SPACE = SearchSpace(
    component for component in load_builtin_components() if component.name not in (*MEDIA_COMPONENTS, "tabm")
)


def iter_pending_tables(data_directory: Path, store: Store, max_rows: int) -> Iterator[tuple[automl.Dataset, str]]:
    """Delete the unfinished runs, then yield the dataset and task of each table that has no run, in a seeded order."""
    for run_id in store.query("SELECT id FROM runs WHERE seconds IS NULL")["id"]:
        store.forget(run=run_id)
    manifest = pd.read_csv(data_directory / "manifest.csv").sample(frac=1, random_state=0)
    for table in manifest[~manifest["name"].isin(store.runs()["name"])].itertuples():
        rows = pd.read_parquet(data_directory / f"{table.name}.parquet").query("split == 'train'").drop(columns="split")
        rows = rows.sample(min(len(rows), max_rows, MAX_CELLS // rows.shape[1]), random_state=0)
        yield automl.Dataset(rows, target="target", name=table.name), table.task


def list_member_genomes(run: PastRun) -> list[Genome]:
    """Return the genomes of the run's ensemble by descending weight, without their ineffective steps."""
    transfer = GenomeTransfer(TABULAR_SPACE)
    members = sorted((anchor for anchor in run.anchors if anchor.weight), key=lambda anchor: -anchor.weight)
    genomes = [transfer.transfer_genome(member.genome, run) for member in members]
    return [remove_ineffective_steps(genome, TABULAR_SPACE) for genome in genomes if genome]


def select_matrix_genomes(search_store: Store, genome_count: int) -> list[Genome]:
    """Return the default genomes, and then the searches' ensemble members in round-robin order."""
    runs = []
    with open_for_reading(search_store.path) as connection:
        for fingerprint, metric in connection.execute("SELECT dataset, metric FROM runs ORDER BY rowid").fetchall():
            runs += load_latest_runs(connection, fingerprint, metric, run_count=1, top_count=0)
    default_genomes = TABULAR_SPACE.list_default_genomes()
    members_by_run = [[genome for genome in list_member_genomes(run) if genome not in default_genomes] for run in runs]
    interleaved_members = filter(None, chain.from_iterable(zip_longest(*members_by_run)))
    return list(dict.fromkeys([*default_genomes, *interleaved_members]))[:genome_count]


def search_table(dataset: automl.Dataset, task: str, *, time_budget: float, options: Options, **strategy: Any) -> None:
    """Search with the fewest folds that validate `MIN_VALIDATION_ROWS` rows. `strategy` is passed to `run_search`."""
    rows = dataset.data
    splitter_class = KFold if task == "regression" else StratifiedKFold
    splitter = splitter_class(MAX_FOLD_COUNT, shuffle=True, random_state=options.seed)
    fold_count = math.ceil(MAX_FOLD_COUNT * MIN_VALIDATION_ROWS / len(rows))
    splits = list(splitter.split(rows, rows["target"]))[:fold_count]
    options = replace(options, task=Task(task), cv=splits)
    model = launch_fit(partial(search_model, **strategy), dataset, options, Budget(time_budget, None), n_jobs=-1)
    state_counts = model.leaderboard["state"].value_counts().to_dict()
    print(f"{options.store.path.stem} {dataset.name}: {model.summary.seconds:.0f} s", state_counts, flush=True)


def create_portfolio_only_sampler(context: SearchContext, portfolio: Portfolio) -> Sampler:
    return PortfolioSampler(context, portfolio, offspring_sampler=FixedSampler([]))


def evaluate_genomes(dataset: automl.Dataset, task: str, *, genomes: list[Genome], store: Store) -> None:
    """Evaluate `genomes` on the same folds, without pruning. They are shuffled, since the budget may not cover all."""
    core_count = get_allotted_cores()
    time_budget = MAX_TRIAL_SECONDS * len(genomes) / 2 / core_count
    config = SearchConfig(uses_warm_start=False, max_trial_fraction=MAX_TRIAL_SECONDS / time_budget / core_count)
    shuffled_genomes = Random(dataset.name).sample(genomes, len(genomes))
    space = TABULAR_SPACE.plus(*TABULAR_SPACE.list_default_genomes(), *shuffled_genomes)
    search_table(
        dataset,
        task,
        time_budget=time_budget,
        options=Options(store=store, space=space, seed=1, config=config),
        create_sampler=create_portfolio_only_sampler,
        pruner=NopPruner(),
    )


def write_bundled_store(search_store: Store, matrix_store: Store, path: Path) -> None:
    """Write the matrix without its fold scores, and the searches' high-confidence mutation effects."""
    store = Store(path.with_suffix(".new"))
    store.path.unlink(missing_ok=True)
    store.merge(search_store)
    with closing(sqlite3.connect(store.path, isolation_level=None)) as connection:
        connection.executescript("DELETE FROM trials; DELETE FROM genomes")
        store.merge(matrix_store)
        # With these components marked as excluded, transfer to a table with a text column adds a feature extractor.
        for name in MEDIA_COMPONENTS:
            connection.execute("UPDATE runs SET unsuited = json_insert(unsuited, '$[#]', ?)", [name])
        connection.executescript(
            f"""DELETE FROM lessons WHERE run IN (SELECT run FROM trials) OR {LOW_CONFIDENCE_CONDITION};
               UPDATE trials SET fold_scores = '[]';
               VACUUM"""
        )
    store.path.replace(path)
    print(f"{path}: {path.stat().st_size / 1e6:.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path, help="contains manifest.csv and a NAME.parquet for each table")
    parser.add_argument("--seconds", type=float, default=22, help="each search's time budget")
    parser.add_argument("--genomes", type=int, default=96, help="the number of genomes in the matrix")
    parser.add_argument("--tables", type=int, help="the maximum number of tables to add to the matrix in this call")
    parser.add_argument("--scratch", type=Path, default=Path(__file__).parent / "scratch")
    parser.add_argument("--output", type=Path, default=SHIPPED)
    arguments = parser.parse_args()

    warnings.simplefilter("ignore", UserWarning)
    # Otherwise Ctrl-C would end only the current fit, and its table would count as complete.
    signal.signal(signal.SIGINT, lambda *_: sys.exit(128 + signal.SIGINT))
    search_store = Store(arguments.scratch / "searches.db", shipped=False)
    matrix_store = Store(arguments.scratch / "matrix.db", shipped=False)
    for dataset, task in iter_pending_tables(arguments.data_directory, search_store, MAX_SEARCH_ROWS):
        options = Options(store=search_store, space=TABULAR_SPACE, config=SEARCH_CONFIG)
        search_table(dataset, task, time_budget=arguments.seconds, options=options)
    genomes = select_matrix_genomes(search_store, arguments.genomes)
    pending_tables = iter_pending_tables(arguments.data_directory, matrix_store, MAX_MATRIX_ROWS)
    for dataset, task in islice(pending_tables, arguments.tables):
        evaluate_genomes(dataset, task, genomes=genomes, store=matrix_store)
    write_bundled_store(search_store, matrix_store, arguments.output)


if __name__ == "__main__":
    main()
