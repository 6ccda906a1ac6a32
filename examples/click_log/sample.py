"""Writes logs/: three days of made-up clicks, which the first category partly explains."""

import gzip
from pathlib import Path

import numpy as np

rng = np.random.default_rng(0)
Path("logs").mkdir(exist_ok=True)
for day in range(3):
    counts = rng.geometric(0.1, (2000, 13)) - 3
    categories = rng.zipf(1.5, (2000, 26)) % 1000
    clicked = rng.random(2000) < np.where(categories[:, 0] % 2, 0.1, 0.8)
    cells = np.hstack([counts.astype(str), np.char.mod("%08x", categories * 2654435)])
    cells[rng.random(cells.shape) < 0.1] = ""
    with gzip.open(f"logs/day_{day}.tsv.gz", "wt") as file:
        np.savetxt(file, np.column_stack([clicked.astype(int).astype(str), cells]), "%s", "\t")
