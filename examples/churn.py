"""Fit, save, monitor and refit a churn model on synthetic monthly data. Files are written to the working directory."""

import numpy as np
import pandas as pd

import automl

CUSTOMER_COUNT = 600

rng = np.random.default_rng(0)
customers = pd.DataFrame({"customer": [f"C{index:04}" for index in range(CUSTOMER_COUNT)]})
customers["plan"] = rng.choice(["basic", "plus"], CUSTOMER_COUNT)
months = pd.DataFrame({"month": pd.date_range("2025-01", periods=13, freq="MS")})
table = customers.merge(months, how="cross")
table["visits"] = rng.poisson(6, len(table))
table["complaints"] = rng.poisson(0.4, len(table))
plan_risk = table["plan"].map({"basic": 1, "plus": 0})
risk = table["complaints"] - 0.4 * table["visits"] + plan_risk + rng.logistic(0, 0.6, len(table))
table["churned"] = np.where(risk > 0, "yes", "no")

is_latest_month = table["month"] == table["month"].max()
table[~is_latest_month].to_csv("history.csv", index=False)
new_rows = table[is_latest_month].drop(columns="churned")

# With `groups` and `time`, validation uses only customers and months that are absent from the training rows.
dataset = automl.Dataset("history.csv", target="churned", groups="customer", time="month", name="churn")
model = automl.fit(dataset, "roc_auc", time_budget=15)
print(model, model.importance(), sep="\n\n")
model.report("churn.html")
model.save("churn.automl")

# A month later, another program predicts the new rows.
model = automl.load("churn.automl")
print("\nDrift:", model.check(new_rows), sep="\n")
predictions = new_rows.assign(churn_probability=model.predict_proba(new_rows)[:, 1])
print("\nHighest churn probabilities:", predictions.nlargest(5, "churn_probability"), sep="\n")

# When the new labels are known, evaluate the model and refit it on all months.
scores = model.evaluate(table[is_latest_month])
print("\nTest scores:", scores)
model.refit(table).save("churn.automl")
