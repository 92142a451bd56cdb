"""Synthetic records for tests of the anchor store."""

import sqlite3
from contextlib import closing
from dataclasses import replace

from anchors import MetaFeatures, MutationEffect, Result, Run, State, Trial
from search_spaces import Gene, Genome, Task

METAFEATURES = MetaFeatures(
    fingerprint="aa11",
    task=Task.BINARY,
    row_count=1000,
    column_count=10,
    output_count=1,
    categorical_fraction=0.0,
    max_cardinality=0,
    missing_fraction=0.0,
    imbalance=0.1,
)


def make_metafeatures(fingerprint, **fields):
    return replace(METAFEATURES, fingerprint=fingerprint, **fields)


def make_genome(l2):
    return Genome(cleaning=(), features=(), model=Gene("linear").with_arguments(l2=l2), ensembling=Gene("fold_average"))


def make_run(metafeatures=METAFEATURES, metric="roc_auc", **fields):
    defaults = {"name": None, "greater_is_better": metric == "roc_auc", "time_budget": 60, "seed": 0, "fold_count": 5}
    return Run(metafeatures=metafeatures, metric=metric, **defaults | fields)


def make_trial(number, **fields):
    """Return a trial that by default is finished and has the genome `make_genome(number)`."""
    defaults = {"genome": make_genome(number), "origin": "default", "parent": None, "state": State.FINISHED}
    return Trial(number=number, **defaults | {"seconds": 1.0} | fields)


def make_effect(feature_name, *, gain=0, log_cost=0, failure_probability=0, confidence=0.9):
    return MutationEffect(
        feature_name=feature_name,
        gain=gain,
        gain_confidence=confidence,
        log_cost=log_cost,
        cost_confidence=confidence,
        failure_probability=failure_probability,
    )


def record_scores(store, scores, metafeatures=METAFEATURES, *, weights=None, first_l2=0, **run_fields):
    """Record and return a finished run that has one trial for each score."""
    run = make_run(metafeatures, **run_fields)
    trials = [
        make_trial(number, genome=make_genome(first_l2 + number), score=score) for number, score in enumerate(scores)
    ]
    store.record_run(run, trials, Result(score=max(scores), seconds=60.0, weights=weights or {}))
    return run


def execute_sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)
