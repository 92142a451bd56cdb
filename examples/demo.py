"""Fit scikit-learn's breast cancer dataset twice. The second fit continues the first search from its anchors."""

from pathlib import Path
from tempfile import TemporaryDirectory

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

import automl

table = load_breast_cancer(as_frame=True).frame
train, test = train_test_split(table, stratify=table["target"], random_state=0)

with TemporaryDirectory() as store_directory:
    for title in ("First fit", "Second fit on the same rows"):
        model = automl.fit(train, "roc_auc", time_budget=6, store=Path(store_directory) / "anchors.db")
        print(f"\n== {title} ==\n{model}")
        print(f"Test roc_auc: {model.evaluate(test)['roc_auc']:.4f}\n")
        print(model.leaderboard[["score", "weight", "origin", "pipeline"]].head(5).to_string(max_colwidth=60))
