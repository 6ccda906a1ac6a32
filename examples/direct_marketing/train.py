"""Trains boosted trees on out/train, and scores a raw request: the dataset computes its flags."""

from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import recordbeam as rb

model = GradientBoostingClassifier(n_estimators=40, random_state=0).fit(*rb.read("out/train"))
x, y = rb.read("out/validation")
score = roc_auc_score(y, model.decision_function(x))
print(f"AUC on {len(y):,} other customers: {score:.2f}")

customer = {
    "age": 71,
    "job": "retired",
    "marital": "married",
    "contact": "cellular",
    "campaign": 1,
    "pdays": 6,
}
x, _ = rb.read(rb.encode("out", [customer]))
chance = model.predict_proba(x)[0, 1]
print(f"A retired customer, called last week, accepts with a chance of {chance:.0%}")
