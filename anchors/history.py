"""Loading a dataset's past runs. The load time does not depend on the total number of trials in the store."""

import re
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from search_spaces import Genome

_parse_genome = lru_cache(4096)(Genome.from_json)  # many runs share their initial genomes


@dataclass(frozen=True)
class Anchor:
    """A pipeline that was scored on all folds of a run."""

    genome: Genome
    loss: float
    weight: float  # the pipeline's weight in the ensemble
    seconds: float


@dataclass(frozen=True, eq=False)
class PastRun:
    id: str
    dataset_label: str  # the dataset's name or short fingerprint
    excluded_components: frozenset[str]
    anchors: tuple[Anchor, ...]  # the initial genomes, ensemble members and top-ranked genomes, by ascending loss


def load_latest_runs(
    connection: sqlite3.Connection, fingerprint: str, metric: str, *, run_count: int, top_count: int
) -> list[PastRun]:
    """Return a dataset's latest runs that have a result or a scored trial. Runs that used `metric` come first.

    The anchors of each run include its `top_count` best genomes.
    """
    rows = connection.execute(
        """SELECT id, coalesce(name, substr(dataset, 1, 8)), unsuited FROM searches
           WHERE dataset = ? AND (seconds NOTNULL OR EXISTS (SELECT 1 FROM trials WHERE run = id AND score NOTNULL))
           ORDER BY metric = ? DESC, started DESC, sequence DESC LIMIT ?""",
        [fingerprint, metric, run_count],
    )
    return [
        PastRun(
            id=run_id,
            dataset_label=str(label),
            excluded_components=frozenset(re.findall(r"\w+", str(excluded_json))),  # tolerates invalid JSON
            anchors=_load_anchors(connection, run_id, top_count),
        )
        for run_id, label, excluded_json in rows
    ]


def _load_anchors(connection: sqlite3.Connection, run_id: str, top_count: int) -> tuple[Anchor, ...]:
    rows = connection.execute(
        """WITH scored AS (
               SELECT genome, min(iif(greater_is_better, -trials.score, trials.score)) AS loss, max(weight) AS weight,
                      min(trials.seconds) AS seconds, max(parent ISNULL) AS is_initial, min(number) AS number
               FROM trials JOIN runs ON runs.id = run WHERE run = ? AND trials.score NOTNULL GROUP BY genome)
           SELECT json, loss, weight, seconds
           FROM (SELECT *, row_number() OVER (ORDER BY loss, number) AS rank FROM scored) JOIN genomes ON id = genome
           WHERE is_initial OR weight > 0 OR rank <= ? ORDER BY rank""",
        [run_id, top_count],
    )
    anchors = []
    for genome_json, *values in rows:
        with suppress(ValueError):  # a corrupt row is skipped
            anchors.append(Anchor(_parse_genome(genome_json), *map(float, values)))
    return tuple(anchors)
