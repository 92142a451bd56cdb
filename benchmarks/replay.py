"""Evaluate the warm start by leaving one dataset out and replaying its stored trials. Nothing is fitted.

The portfolio is evaluated on a performance matrix: a store in which every dataset has the same genomes. The surrogate
is evaluated on a store of complete searches.
"""

import argparse
import json
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import pandas as pd

from anchors import SHIPPED, MetaFeatures, Run, Store
from anchors.columns import parse_metafeatures
from anchors.warm_start import WarmStart, load_warm_start
from automl.search.mutation_features import GenomeFeaturizer
from automl.search.origin import TrialOrigin
from search_spaces import Genome, SearchSpace

type StoreFactory = Callable[[MetaFeatures], Store]

RELATIVE_BUDGETS = (1, 3, 10, 30)  # multiples of the dataset's median trial time
STORE_SIZES = (1, 3, 9, 27)  # in datasets
STORES_PER_SIZE = 10
TABULAR_RUNS_QUERY = """SELECT runs.* FROM runs JOIN datasets ON dataset = fingerprint
                        WHERE id IN (SELECT run FROM trials) AND instr(modalities, 'table')"""


def iter_left_out_runs(
    store: Store, create_source_store: StoreFactory | None = None
) -> Iterator[tuple[SearchSpace, WarmStart, pd.DataFrame]]:
    """Yield the search space, the warm start and the trials of each run.

    The warm start is loaded from the store that `create_source_store` returns, or by default from `store`.
    """
    dataset_rows = store.query("SELECT * FROM datasets").to_dict("records")
    metafeatures_by_fingerprint = {row["fingerprint"]: parse_metafeatures(row) for row in dataset_rows}
    for row in store.query(TABULAR_RUNS_QUERY).itertuples():
        run = Run(
            metafeatures=metafeatures_by_fingerprint[row.dataset],
            name=None,
            metric=row.metric,
            greater_is_better=True,
            time_budget=None,
            seed=0,
            fold_count=0,
            excluded_components=tuple(json.loads(row.unsuited)),
        )
        components = SearchSpace().components.values()
        space = SearchSpace(component for component in components if component.name not in run.excluded_components)
        source_store = create_source_store(run.metafeatures) if create_source_store else store
        trials = store.query(
            """SELECT anchors.*, json, json_extract(fold_scores, '$[0]') * iif(?, -1, 1) AS first_fold_loss
               FROM anchors JOIN trials USING (run, number) JOIN genomes ON id = anchors.genome WHERE run = ?""",
            [row.greater_is_better, row.id],
        )
        yield space, load_warm_start(source_store, run, space), trials.set_index("number")


def measure_regret(store: Store, create_source_store: StoreFactory | None = None) -> pd.DataFrame:
    """Return the mean regret for each genome ordering and budget.

    The regret is 0 for a dataset's best genome, and 1 for its median genome or a worse one.
    """
    rows = []
    for space, warm_start, trials in iter_left_out_runs(store, create_source_store):
        trials = trials.set_index("genome")
        losses = trials["loss"]
        regrets = ((losses - losses.min()) / (losses.median() - losses.min())).clip(0, 1)
        orders = {
            "random": trials.sample(frac=1, random_state=0).index,
            "defaults": [genome.id for genome in space.list_default_genomes()],
            "portfolio": [candidate.genome.id for candidate in warm_start.similar_candidates],
        }
        for order_name, genome_ids in orders.items():
            evaluated_ids = [genome_id for genome_id in genome_ids if genome_id in trials.index]
            cumulative_costs = trials["seconds"][evaluated_ids].cumsum() / trials["seconds"].median()
            for budget in RELATIVE_BUDGETS:
                regrets_in_budget = regrets[evaluated_ids][cumulative_costs <= budget].dropna().to_numpy()
                rows.append((order_name, budget, np.min(regrets_in_budget, initial=1)))
    return pd.DataFrame(rows, columns=["order", "budget", "regret"]).pivot_table("regret", "order", "budget")


def measure_regret_by_store_size(store: Store) -> pd.DataFrame:
    """Return the portfolio's regret when the store holds only a random subset of the other datasets."""
    fingerprints = set(store.query(TABULAR_RUNS_QUERY)["dataset"])
    rng = Random(0)

    def create_random_store(path: Path, size: int, excluded_metafeatures: MetaFeatures) -> Store:
        subset = rng.sample(sorted(fingerprints - {excluded_metafeatures.fingerprint}), size)
        shutil.copyfile(store.path, path)
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(
                "DELETE FROM runs WHERE dataset NOT IN (SELECT value FROM json_each(?))", [json.dumps(subset)]
            )
        return Store(path, shipped=False)

    mean_regrets = {}
    with tempfile.TemporaryDirectory() as directory:
        for size in STORE_SIZES:
            create_source_store = partial(create_random_store, Path(directory, "anchors.db"), size)
            regrets = [measure_regret(store, create_source_store).loc["portfolio"] for _ in range(STORES_PER_SIZE)]
            mean_regrets[size] = sum(regrets) / STORES_PER_SIZE
    return pd.DataFrame(mean_regrets).T.rename_axis("datasets")


def measure_pruning(store: Store) -> pd.DataFrame:
    """Return the fractions of offspring, time, improvements and ensemble weight that the surrogate would prune."""
    rows = []
    for space, warm_start, trials in iter_left_out_runs(store):
        featurizer = GenomeFeaturizer(space)
        genomes = trials["json"].map(Genome.from_json)
        is_mutation = trials["origin"].map(TrialOrigin.parse_label) == TrialOrigin.MUTATION
        for trial in trials[is_mutation].dropna(subset="parent").itertuples():
            features = featurizer.compute_mutation_features(genomes[trial.parent], genomes[trial.Index], trial.origin)
            rows.append(
                {
                    "pruned": warm_start.surrogate.should_prune(features.combined),
                    "offspring": 1,
                    "time": trial.seconds / trials["seconds"].sum(),
                    "improvements": trial.first_fold_loss < trials["first_fold_loss"][trial.parent],
                    "weight": trial.weight,
                }
            )
    totals = pd.DataFrame(rows).groupby("pruned").sum()
    return totals / totals.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--matrix", type=Path, default=SHIPPED, help="a store that is a performance matrix")
    parser.add_argument("--searches", type=Path, help="a store of complete searches, such as searches.db of ship.py")
    arguments = parser.parse_args()
    if arguments.matrix.exists():
        matrix_store = Store(arguments.matrix, shipped=False)
        print(measure_regret(matrix_store).round(3))
        print(measure_regret_by_store_size(matrix_store).round(3))
    if arguments.searches:
        print(measure_pruning(Store(arguments.searches, shipped=False)).round(3))


if __name__ == "__main__":
    main()
