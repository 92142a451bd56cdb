"""Time the query-and-teach rounds of active learning on synthetic pools of 20,000 and 1,000,000 rows."""

import argparse
import time

import numpy as np
import pandas as pd

import automl

POOL_ROW_COUNTS = (20_000, 1_000_000)
ROUND_COUNT = 30
BATCH_SIZE = 20


def generate_pool(row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a table of ten numeric columns and one categorical column, and its binary labels."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(row_count, 10)).round(3)
    shops = pd.Categorical.from_codes(rng.integers(5, size=row_count), list("vwxyz"))
    signal = x[:, 0] * x[:, 1] + x[:, 2]
    labels = np.where(signal + rng.normal(0, 0.3, row_count) > 0, "yes", "no")
    return pd.DataFrame(x).add_prefix("x").assign(shop=shops), labels


def label_batch(learner: automl.ActiveLearner, labels: np.ndarray) -> None:
    ids = learner.query(BATCH_SIZE)
    learner.teach(ids, labels[ids])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for row_count in POOL_ROW_COUNTS:
        pool, labels = generate_pool(row_count)
        learner = automl.ActiveLearner(pool, store=None)
        durations = []
        for _ in range(ROUND_COUNT):
            start_time = time.monotonic()
            label_batch(learner, labels)
            durations.append(time.monotonic() - start_time)
        slow_rounds = ", ".join(f"{seconds:.1f}" for seconds in durations if seconds > 1)
        print(
            f"{ROUND_COUNT} rounds on {row_count:,} rows: median {np.median(durations):.2f} s; over 1 s: {slow_rounds}"
        )


if __name__ == "__main__":
    main()
