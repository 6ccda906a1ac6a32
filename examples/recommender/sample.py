"""Writes ratings.csv: made-up ratings, in MovieLens's columns, that follow hidden tastes."""

import numpy as np

rng = np.random.default_rng(0)
users, movies = rng.integers(1, 201, 20_000), rng.integers(1, 101, 20_000)
liking = rng.normal(size=201)[users] + rng.normal(size=101)[movies]
ratings = np.clip(np.round(2 * (3.4 + 0.7 * liking + rng.normal(0, 0.4, len(users)))) / 2, 0.5, 5)
table = np.column_stack([users, movies, ratings, 1_700_000_000 + np.arange(len(users))])
header = "userId,movieId,rating,timestamp"
np.savetxt("ratings.csv", table, "%d,%d,%.1f,%d", header=header, comments="")
