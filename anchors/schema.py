"""The schema of the store, and the migrations between its versions."""

import sqlite3

APPLICATION_ID = 0x414E4348  # "ANCH"

# The statements of each schema version. Released entries never change.
MIGRATIONS = [
    [
        """CREATE TABLE datasets (
            fingerprint TEXT PRIMARY KEY, task TEXT NOT NULL, rows INTEGER NOT NULL, columns INTEGER NOT NULL,
            outputs INTEGER NOT NULL, category_share REAL NOT NULL, most_levels INTEGER NOT NULL,
            blank_share REAL NOT NULL, imbalance REAL NOT NULL)""",
        "CREATE TABLE genomes (id TEXT PRIMARY KEY, json TEXT NOT NULL, pipeline TEXT NOT NULL)",
        """CREATE TABLE runs (
            id TEXT PRIMARY KEY, dataset TEXT NOT NULL REFERENCES datasets, name TEXT, started TEXT NOT NULL,
            metric TEXT NOT NULL, greater_is_better INTEGER NOT NULL, time_budget REAL, seed INTEGER NOT NULL,
            folds INTEGER NOT NULL, score REAL, seconds REAL)""",
        """CREATE TABLE trials (
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, number INTEGER NOT NULL,
            genome TEXT NOT NULL REFERENCES genomes, origin TEXT NOT NULL, parent INTEGER, state TEXT NOT NULL,
            cause TEXT, score REAL, fold_scores TEXT NOT NULL, seconds REAL NOT NULL,
            weight REAL NOT NULL DEFAULT 0, PRIMARY KEY (run, number))""",
        "CREATE INDEX runs_by_dataset ON runs (dataset)",
        """CREATE VIEW anchors AS
            SELECT run, dataset, name, metric, number, genome, pipeline, origin, parent, state, cause, trials.score,
                   iif(greater_is_better, -trials.score, trials.score) AS loss, trials.seconds, weight
            FROM trials JOIN runs ON runs.id = run JOIN genomes ON genomes.id = genome""",
    ],
    [
        "CREATE INDEX trials_by_genome ON trials (genome)",
        """CREATE VIEW genes AS
            SELECT genomes.id AS genome, stage.key AS stage, json_extract(gene.value, '$.name') AS component,
                   json_extract(gene.value, '$.arguments') AS arguments
            FROM genomes, json_each(genomes.json) AS stage,
                 json_each(iif(stage.type = 'array', stage.value, '[' || stage.value || ']')) AS gene""",
    ],
    [
        "ALTER TABLE datasets ADD linear_fit REAL NOT NULL DEFAULT 0",
        "ALTER TABLE datasets ADD neighbour_fit REAL NOT NULL DEFAULT 0",
        "ALTER TABLE runs ADD unsuited TEXT NOT NULL DEFAULT '[]'",
        """CREATE TABLE lessons (
            run TEXT NOT NULL REFERENCES runs ON DELETE CASCADE, trait TEXT NOT NULL, gain REAL NOT NULL,
            gain_sureness REAL NOT NULL, cost REAL NOT NULL, cost_sureness REAL NOT NULL, failure REAL NOT NULL,
            PRIMARY KEY (run, trait)) WITHOUT ROWID""",
    ],
    [
        "ALTER TABLE datasets ADD modalities TEXT NOT NULL DEFAULT 'table'",
        "ALTER TABLE trials ADD ended REAL NOT NULL DEFAULT 0",
    ],
    [
        "ALTER TABLE runs ADD status TEXT",
        "UPDATE runs SET status = 'finished' WHERE seconds NOTNULL",
        # Fallback runs are excluded: their pipeline was compared with no other, and was scored on a subsample.
        "CREATE VIEW searches AS SELECT rowid AS sequence, * FROM runs WHERE status IS NOT 'fallback'",
    ],
]


def migrate_schema(connection: sqlite3.Connection, current_version: int) -> None:
    """Apply the migrations that follow `current_version`."""
    for version, statements in enumerate(MIGRATIONS[current_version:], start=current_version + 1):
        for statement in statements:
            connection.execute(statement)
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        connection.execute(f"PRAGMA user_version = {version}")
