"""Writes bank.csv: made-up calls to customers, in the layout of UCI's Bank Marketing data."""

import csv

import numpy as np

ROWS = 4000
JOBS = ["admin.", "blue-collar", "retired", "services", "student", "technician", "unemployed"]

rng = np.random.default_rng(0)
job = rng.choice(JOBS, ROWS)
pdays = np.where(rng.random(ROWS) < 0.8, 999, rng.integers(0, 20, ROWS))  # 999 means never.
odds = -2.5 + 2.5 * (pdays < 999) + 1.5 * np.isin(job, ["retired", "student", "unemployed"])
columns = {
    "age": rng.integers(18, 90, ROWS),
    "job": job,
    "marital": rng.choice(["divorced", "married", "single", "unknown"], ROWS),
    "contact": rng.choice(["cellular", "telephone"], ROWS),
    "duration": rng.integers(0, 2000, ROWS),
    "campaign": rng.geometric(0.4, ROWS),
    "pdays": pdays,
    "emp.var.rate": rng.choice([-1.8, -0.1, 1.1, 1.4], ROWS),
    "y": np.where(rng.logistic(size=ROWS) < odds, "yes", "no"),
}

with open("bank.csv", "w", newline="") as file:
    writer = csv.writer(file, delimiter=";", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows(zip(*(cells.tolist() for cells in columns.values()), strict=True))
