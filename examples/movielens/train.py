"""Trains on out/train, and scores raw requests: the dataset supplies each film's genres and age."""

from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import recordbeam as rb

model = LogisticRegression(C=0.3, max_iter=500).fit(*rb.read("out/train"))
x, y = rb.read("out/test")
score = roc_auc_score(y, model.decision_function(x))
print(f"AUC on {len(y):,} later ratings: {score:.2f}")

requests = [{"user": 7, "film": film, "seconds": 1_050_000_000} for film in (1, 2, 3)]
x, _ = rb.read(rb.encode("out", requests))
for request, chance in zip(requests, model.predict_proba(x)[:, 1], strict=True):
    print(f"User 7 likes film {request['film']} with a chance of {chance:.0%}")
