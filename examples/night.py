"""Run a batch on two scikit-learn datasets, and query its anchors. Files are written to the working directory."""

from pathlib import Path

from sklearn.datasets import load_breast_cancer, load_diabetes

import anchors
import automl

JOBS_TOML = """
[defaults]
time_budget = 60
max_trials = 3
store = "team.db"

[[jobs]]
name = "breast_cancer"
dataset = "breast_cancer.csv"

[[jobs]]
name = "diabetes"
dataset = "diabetes.csv"
"""

load_breast_cancer(as_frame=True).frame.to_csv("breast_cancer.csv", index=False)
load_diabetes(as_frame=True).frame.to_csv("diabetes.csv", index=False)
Path("jobs.toml").write_text(JOBS_TOML)

summary = automl.batch("jobs.toml", "results")  # a second call runs only the unfinished and changed jobs
print(summary, end="\n\n")

store = anchors.Store("team.db")
best_pipelines = store.best("diabetes")
print(best_pipelines[["score", "pipeline"]], end="\n\n")
print(store.similar("diabetes").head(), end="\n\n")
print(store.components().head(), end="\n\n")
print(store.query("SELECT name, count(*) AS trials, sum(seconds) AS seconds FROM anchors GROUP BY name"))
