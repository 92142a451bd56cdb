"""Copy media runs from a store written by run.py into the bundled store, replacing runs of the same name."""

import argparse
import sqlite3
from contextlib import closing
from pathlib import Path

from ship import LOW_CONFIDENCE_CONDITION

from anchors import SHIPPED, Store

MAX_TRIALS_PER_RUN = 40  # the ensemble's members have priority
# Runs that also have tabular columns are excluded, since they would warm-start searches on tables without media.
MEDIA_RUNS_QUERY = """SELECT id, name FROM runs JOIN datasets ON dataset = fingerprint
                      WHERE seconds NOT NULL AND NOT instr(modalities, 'table')"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    source_store = Store(parser.parse_args().store)
    bundled_store = Store(SHIPPED)

    new_runs = source_store.query(MEDIA_RUNS_QUERY)
    old_runs = bundled_store.query(MEDIA_RUNS_QUERY)
    for run_id in old_runs["id"][old_runs["name"].isin(new_runs["name"])]:
        bundled_store.forget(run=run_id)
    with closing(sqlite3.connect(SHIPPED, isolation_level=None)) as connection:
        for run_id in new_runs["id"]:
            bundled_store.merge(source_store, run_id)
            connection.execute(f"DELETE FROM lessons WHERE run = ? AND ({LOW_CONFIDENCE_CONDITION})", [run_id])
            connection.execute(
                """DELETE FROM trials WHERE run = ?1 AND number NOT IN (
                       SELECT number FROM anchors WHERE run = ?1 AND loss NOT NULL
                       ORDER BY weight DESC, parent NOT NULL, loss LIMIT ?2)""",
                [run_id, MAX_TRIALS_PER_RUN],
            )
        connection.executescript(
            """DELETE FROM genomes WHERE id NOT IN (SELECT genome FROM trials);
               UPDATE trials SET fold_scores = '[]', parent = NULL;
               VACUUM"""
        )
    print(f"{len(new_runs)} runs; {SHIPPED.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
