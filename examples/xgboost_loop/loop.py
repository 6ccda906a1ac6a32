"""From raw CSV to a model, and from new raw rows to scores beside their ids.

XGBoost runs in this process, in the place of SageMaker's training job and endpoint. Run this in an
empty folder, with xgboost, pandas and scikit-learn installed.
"""

import io

import numpy as np
import pandas as pd
import xgboost
from sklearn.datasets import load_svmlight_file

import recordbeam as rb


def customers(count: int, seed: int) -> pd.DataFrame:
    """Made-up rows, in which no calls and an unknown number of calls mean different things."""
    random = np.random.default_rng(seed)
    calls = random.choice([0, 1, 2, np.nan], count)
    plan = random.choice(["basic", "plus", "family"], count)
    risk = 0.1 + 0.7 * (calls == 0) + 0.15 * (plan == "basic")
    return pd.DataFrame(
        {
            "customer": [f"c{seed}-{number}" for number in range(count)],
            "calls": calls,
            "plan": plan,
            "spend": random.gamma(2, 20, count).round(2),
            "left": np.where(random.random(count) < risk, "yes", "no"),
        }
    )


def endpoint(model: xgboost.Booster, body: bytes, form: str) -> str:
    """Reads a request, and answers with a score on each line."""
    if form == "csv":
        rows = np.loadtxt(io.BytesIO(body), delimiter=",", ndmin=2)
    elif form == "libsvm":
        rows, _ = load_svmlight_file(
            io.BytesIO(body), n_features=model.num_features(), zero_based=True
        )
    else:
        rows, _ = rb.read(body)
    return "".join(f"{score}\n" for score in model.predict(xgboost.DMatrix(rows)))


def main() -> None:
    customers(2000, seed=1).to_csv("customers.csv", index=False)
    customers(300, seed=2).to_csv("new.csv", index=False)

    result = rb.build(
        "customers.csv",
        "out",
        label="left",
        id="customer",
        one_hot="plan",
        split="train=0.8,validation=0.2",
        algorithm="xgboost",
    )
    settings = {**result.sagemaker.hyperparameters, "max_depth": 3, "nthread": 1}
    model = xgboost.train(settings, xgboost.DMatrix(*rb.read("out/train")), num_boost_round=20)

    encoder = rb.Encoder("out")
    for form in ("protobuf", "csv", "libsvm"):
        with open(f"response-{form}.txt", "w") as file:
            file.write(endpoint(model, encoder.encode("new.csv", to=form), form))
        rb.export(file.name, f"scores-{form}.csv", join="out", rows="new.csv", with_labels=True)
        scores = pd.read_csv(f"scores-{form}.csv")
        right = (scores["score"] > 0.5) == (scores["left"] == "yes")
        print(f"{form}: {right.mean():.1%} of {len(scores)} new rows predicted right")


if __name__ == "__main__":
    main()
