"""Loading the warm start of a search: its initial genomes, the genomes to skip, and the surrogate."""

import heapq
import math
import re
import sqlite3
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from anchors.columns import to_row
from anchors.database import LOCK_TIMEOUT_SECONDS, StoreError, open_for_reading
from anchors.history import PastRun, load_latest_runs
from anchors.portfolio import TOP_CANDIDATE_COUNT, WarmStartCandidate, select_portfolio, select_resumed_genomes
from anchors.records import MetaFeatures, Run, State
from anchors.similarity import compute_distances, compute_similarity_weight
from anchors.store import Store
from anchors.surrogate import Surrogate, fit_surrogate, load_effect_sums
from anchors.transfer import GenomeTransfer
from search_spaces import SearchSpace

NEIGHBOR_COUNT = 40  # the number of similar datasets that a warm start uses
RUNS_PER_NEIGHBOR = 2
# The number of genomes to resume from each of the dataset's latest runs, any of which may have been interrupted.
RESUMED_GENOME_COUNTS = (8, 3, 3)
RESUMED_TOP_COUNT = 30  # resumed genomes are selected from this many of a run's best genomes
FAILURE_HISTORY_RUN_COUNT = 10
SAME_DATASET_LABEL = "this dataset"
# Matches a failure cause that is due to the machine or the installation, and not to the genome.
ENVIRONMENT_FAILURE_PATTERN = re.compile(
    r"out of memory|\w*(Memory|OS|IO|Import|NotFound|Permission|Connection\w*|BrokenPipe|Timeout|Accelerator|Cuda)Error"
)


@dataclass(frozen=True)
class WarmStart:
    """The data that a search loads from the store before its first trial."""

    previous_run_count: int = 0  # the number of earlier runs on the same dataset
    resumed_candidates: tuple[WarmStartCandidate, ...] = ()  # from the same dataset or a smaller version of it
    evaluated_ids: frozenset[str] = frozenset()  # the genomes that the dataset's latest run finished or pruned
    failed_ids: frozenset[str] = frozenset()  # the genomes that have always failed on the dataset
    similar_candidates: tuple[WarmStartCandidate, ...] = ()  # the portfolio from similar datasets
    surrogate: Surrogate = field(default_factory=Surrogate)


class _Neighbor(NamedTuple):
    distance: float
    fingerprint: str
    connection: sqlite3.Connection


def load_warm_start(store: Store, run: Run, space: SearchSpace, timeout: float = LOCK_TIMEOUT_SECONDS) -> WarmStart:
    """Return the warm start for `run`, which is about to search `space`."""
    transfer = GenomeTransfer(space, frozenset(run.excluded_components))
    with ExitStack() as stack:
        connections = [
            stack.enter_context(open_for_reading(source_store.path, timeout)) for source_store in store.list_stores()
        ]
        try:
            portfolio, surrogate = _load_from_neighbors(connections, run, transfer)
            warm_start = _load_from_same_dataset(connections[0], run, transfer)
        except (ValueError, TypeError, sqlite3.DatabaseError) as error:  # SQLite does not enforce column types
            raise StoreError(f"anchor store {store.path} cannot be read: {error}") from error
    return replace(warm_start, similar_candidates=tuple(portfolio), surrogate=surrogate)


def list_nearest_best_genomes(
    store: Store, run: Run, timeout: float = LOCK_TIMEOUT_SECONDS
) -> list[WarmStartCandidate]:
    """Return the best genome of each of the latest runs on the nearest datasets, whatever its components."""
    past_runs = []
    with open_for_reading(store.path, timeout) as connection:
        distances = _compute_candidate_distances(connection, run.metafeatures)
        for fingerprint in heapq.nsmallest(NEIGHBOR_COUNT, distances, key=distances.__getitem__):
            past_runs += load_latest_runs(connection, fingerprint, run.metric, run_count=RUNS_PER_NEIGHBOR, top_count=1)
    return [
        WarmStartCandidate(past_run.anchors[0].genome, past_run.dataset_label)
        for past_run in past_runs
        if past_run.anchors
    ]


def _compute_candidate_distances(connection: sqlite3.Connection, metafeatures: MetaFeatures) -> dict[str, float]:
    """Return the distance to each dataset that has been searched and shares a modality with `metafeatures`."""
    searched_fingerprints = {
        fingerprint for (fingerprint,) in connection.execute("SELECT DISTINCT dataset FROM searches")
    }
    return {
        fingerprint: distance
        for fingerprint, distance in compute_distances(connection, metafeatures).items()
        if fingerprint in searched_fingerprints and distance < math.inf
    }


def _find_neighbors(connections: list[sqlite3.Connection], metafeatures: MetaFeatures) -> list[_Neighbor]:
    """Return the nearest datasets, except the dataset itself in the user's store, which is the first connection."""
    neighbors = [
        _Neighbor(distance, fingerprint, connection)
        for connection in connections
        for fingerprint, distance in _compute_candidate_distances(connection, metafeatures).items()
        if fingerprint != metafeatures.fingerprint or connection is not connections[0]
    ]
    return heapq.nsmallest(NEIGHBOR_COUNT, neighbors, key=lambda neighbor: (neighbor.distance, neighbor.fingerprint))


def _load_from_neighbors(
    connections: list[sqlite3.Connection], run: Run, transfer: GenomeTransfer
) -> tuple[list[WarmStartCandidate], Surrogate]:
    neighbors = _find_neighbors(connections, run.metafeatures)
    user_connection = connections[0]
    same_dataset_runs = load_latest_runs(
        user_connection, run.metafeatures.fingerprint, run.metric, run_count=len(RESUMED_GENOME_COUNTS), top_count=0
    )
    # In the surrogate, runs on the same dataset get the weight 1, like the runs of the nearest neighbor.
    surrogate_weights = defaultdict(dict, {user_connection: {past_run.id: 1.0 for past_run in same_dataset_runs}})
    portfolio_weights: dict[PastRun, float] = {}
    for distance, fingerprint, connection in neighbors:
        past_runs = load_latest_runs(
            connection, fingerprint, run.metric, run_count=RUNS_PER_NEIGHBOR, top_count=TOP_CANDIDATE_COUNT
        )
        weight = compute_similarity_weight(distance) / compute_similarity_weight(neighbors[0].distance)
        scored_runs = [past_run for past_run in past_runs if past_run.anchors]
        portfolio_weights |= {past_run: weight / len(scored_runs) for past_run in scored_runs}
        surrogate_weights[connection] |= {past_run.id: weight for past_run in past_runs}
    effect_sums = []
    for connection, weights_by_run_id in surrogate_weights.items():
        effect_sums += load_effect_sums(connection, weights_by_run_id)
    return select_portfolio(portfolio_weights, transfer), fit_surrogate(effect_sums)


def _load_from_same_dataset(connection: sqlite3.Connection, run: Run, transfer: GenomeTransfer) -> WarmStart:
    fingerprint = run.metafeatures.fingerprint
    failed_ids = _find_failed_genomes(connection, run)
    past_runs = load_latest_runs(
        connection, fingerprint, run.metric, run_count=len(RESUMED_GENOME_COUNTS), top_count=RESUMED_TOP_COUNT
    )
    if not past_runs:
        candidates = _load_from_smaller_version(connection, run, transfer)
        return WarmStart(resumed_candidates=candidates, failed_ids=failed_ids)
    genomes = []
    for past_run, max_count in zip(past_runs, RESUMED_GENOME_COUNTS, strict=False):
        genomes += select_resumed_genomes(past_run, transfer, max_count)
    [(run_count,)] = connection.execute("SELECT count(*) FROM searches WHERE dataset = ?", [fingerprint])
    latest_run = past_runs[0]
    # If this space excludes any of the latest run's anchors, that run's rankings do not apply, so no genome is skipped.
    is_comparable = all(transfer.transfer_genome(anchor.genome, latest_run) for anchor in latest_run.anchors)
    return WarmStart(
        previous_run_count=run_count,
        resumed_candidates=tuple(WarmStartCandidate(genome, SAME_DATASET_LABEL) for genome in dict.fromkeys(genomes)),
        evaluated_ids=_find_evaluated_genomes(connection, latest_run.id, run.metric) if is_comparable else frozenset(),
        failed_ids=failed_ids,
    )


def _load_from_smaller_version(
    connection: sqlite3.Connection, run: Run, transfer: GenomeTransfer
) -> tuple[WarmStartCandidate, ...]:
    """Return candidates from the latest smaller version of the dataset.

    Versions are matched by name. If either dataset is unnamed, they are matched by shape instead. That requires the
    row count to have grown by over 5%, so that the folds of one table do not match each other.
    """
    row = connection.execute(
        """SELECT fingerprint FROM datasets JOIN searches ON dataset = fingerprint
           WHERE task = :task AND rows < :rows AND (
                 name = :name OR (name = :name) ISNULL AND rows * 1.05 < :rows AND columns = :columns
                 AND outputs = :outputs AND category_share = :category_share AND abs(imbalance - :imbalance) < 0.15)
           ORDER BY name = :name DESC, started DESC, sequence DESC LIMIT 1""",
        to_row(run.metafeatures, name=run.name),
    ).fetchone()
    if row is None:
        return ()
    past_runs = load_latest_runs(connection, row["fingerprint"], run.metric, run_count=1, top_count=RESUMED_TOP_COUNT)
    return tuple(
        WarmStartCandidate(genome, past_run.dataset_label)
        for past_run in past_runs
        for genome in select_resumed_genomes(past_run, transfer, RESUMED_GENOME_COUNTS[0])
    )


def _find_evaluated_genomes(connection: sqlite3.Connection, run_id: str, metric: str) -> frozenset[str]:
    rows = connection.execute(
        "SELECT genome FROM anchors WHERE run = ? AND metric = ? AND state IN (?, ?)",
        [run_id, metric, State.FINISHED, State.PRUNED],
    )
    return frozenset(genome_id for (genome_id,) in rows)


def _find_failed_genomes(connection: sqlite3.Connection, run: Run) -> frozenset[str]:
    """Return the ids of the genomes that failed in all their recent trials, for reasons other than the environment."""
    rows = connection.execute(
        """SELECT genome, state, CAST(coalesce(cause, '') AS TEXT) FROM trials
           WHERE run IN (SELECT id FROM searches WHERE dataset = ? AND metric = ? ORDER BY started DESC LIMIT ?)""",
        [run.metafeatures.fingerprint, run.metric, FAILURE_HISTORY_RUN_COUNT],
    )
    failed_ids = set()
    evaluable_ids = set()
    for genome_id, state, cause in rows:
        if cause.startswith("SIGSEGV") or (state == State.FAILED and not ENVIRONMENT_FAILURE_PATTERN.match(cause)):
            failed_ids.add(genome_id)
        else:
            evaluable_ids.add(genome_id)
    return frozenset(failed_ids - evaluable_ids)
