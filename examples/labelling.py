"""Classify 2,000 synthetic support tickets from 160 labels.

Files are written to the working directory. Delete tickets.db to start again.
"""

from random import Random

import pandas as pd

import automl

SUBJECTS_BY_CLASS = {
    "billing": ["the invoice", "my refund", "the card payment", "our monthly charge", "the receipt"],
    "delivery": ["the parcel", "my shipment", "the courier", "our tracking number", "the package"],
    "login": ["the password reset", "my account", "the sign-in code", "our username", "the security key"],
}
TEMPLATES = [
    "Hello, {} has been a problem for {} days",
    "Can you look into {}? I have waited {} hours",
    "{} failed {} times",
]
rng = Random(0)


def generate_ticket(label: str) -> str:
    return rng.choice(TEMPLATES).format(rng.choice(SUBJECTS_BY_CLASS[label]), rng.randint(2, 99))


# In a real project, you provide these labels as the learner asks for them.
true_labels = pd.Series(rng.choices(list(SUBJECTS_BY_CLASS), weights=[6, 3, 1], k=2000))
pd.DataFrame({"ticket": true_labels.map(generate_ticket)}).to_csv("tickets.csv", index=False)

learner = automl.ActiveLearner("tickets.csv", project="tickets.db")
audit_ids = learner.audit(60)  # a random test set, for an unbiased score
learner.teach(audit_ids, true_labels[audit_ids])
for _ in range(5):
    ids = learner.query(20)  # to see the rows, call learner.rows(ids)
    learner.teach(ids, true_labels[ids])
print(learner.status())

model, pool_labels = learner.finish(time_budget=15)
pool_labels.to_csv("labels.csv")
accuracy = (pool_labels["label"] == true_labels).mean()
print(f"\nAccuracy on all tickets: {accuracy:.1%}")
