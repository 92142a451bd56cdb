"""Merging stores and deleting runs."""

import sqlite3

from anchors.records import ANCHOR_ORIGIN_PREFIX

DELETED_DATASET_ORIGIN = ANCHOR_ORIGIN_PREFIX + "a forgotten dataset"

# The ON CONFLICT clause of each table. If a run was first merged while it was running, a later merge adds its result
# and weights. A merge never removes them.
CONFLICT_CLAUSES = {
    "datasets": "DO NOTHING",
    "genomes": "DO NOTHING",
    "runs": """(id) DO UPDATE SET score = excluded.score, seconds = excluded.seconds, status = excluded.status
               WHERE seconds IS NULL""",
    "trials": "(run, number) DO UPDATE SET weight = excluded.weight WHERE excluded.weight > weight",
    "lessons": "DO NOTHING",
}
# The condition that selects each table's rows for the run with the id ?1.
RUN_CONDITIONS = {
    "datasets": "fingerprint = (SELECT dataset FROM runs WHERE id = ?1)",
    "genomes": "id IN (SELECT genome FROM trials WHERE run = ?1)",
    "runs": "id = ?1",
    "trials": "run = ?1",
    "lessons": "run = ?1",
}


def merge_runs(source: sqlite3.Connection, destination: sqlite3.Connection, run_id: str | None = None) -> int:
    """Copy the run `run_id`, or all runs, and return the number of new trials.

    Only the values of the destination's columns are copied, never a trigger or any other part of the source's schema.
    """
    initial_trial_count = _count_trials(destination)
    for table, conflict_clause in CONFLICT_CLAUSES.items():
        columns = [name for (name,) in destination.execute("SELECT name FROM pragma_table_info(?)", [table])]
        rows = source.execute(
            f"SELECT {', '.join(columns)} FROM {table} NOT INDEXED WHERE ?1 ISNULL OR {RUN_CONDITIONS[table]}", [run_id]
        )
        placeholders = ", ".join("?" * len(columns))
        destination.executemany(f"INSERT INTO {table} VALUES ({placeholders}) ON CONFLICT {conflict_clause}", rows)
    return _count_trials(destination) - initial_trial_count


def delete_runs(connection: sqlite3.Connection, run_ids: list[str]) -> None:
    """Delete the runs, and the datasets, genomes and dataset labels that belong to no other run."""
    initial_labels = _list_dataset_labels(connection)
    connection.executemany("DELETE FROM runs WHERE id = ?", [[run_id] for run_id in run_ids])
    for label in initial_labels - _list_dataset_labels(connection):
        connection.execute(
            "UPDATE trials SET origin = ? WHERE origin = ?", [DELETED_DATASET_ORIGIN, ANCHOR_ORIGIN_PREFIX + label]
        )
    connection.execute("DELETE FROM datasets WHERE fingerprint NOT IN (SELECT dataset FROM runs)")
    connection.execute("DELETE FROM genomes WHERE id NOT IN (SELECT genome FROM trials)")


def _count_trials(connection: sqlite3.Connection) -> int:
    [(trial_count,)] = connection.execute("SELECT count(*) FROM trials")
    return int(trial_count)


def _list_dataset_labels(connection: sqlite3.Connection) -> set[str]:
    rows = connection.execute("SELECT name FROM runs WHERE name NOT NULL UNION SELECT substr(dataset, 1, 8) FROM runs")
    return {label for (label,) in rows}
