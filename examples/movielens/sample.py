"""Writes ml-1m/: made-up ratings and films in MovieLens 1M's layout. Some genres are liked more."""

from pathlib import Path

import numpy as np

GENRES = np.array(["Action", "Children's", "Comedy", "Drama", "Horror", "Sci-Fi"])
USERS, FILMS, RATINGS = 150, 400, 8000

rng = np.random.default_rng(0)
has_genre = rng.random((FILMS, len(GENRES))) < 0.3
has_genre[np.arange(FILMS), rng.integers(0, len(GENRES), FILMS)] = True
films = [
    f"{i + 1}::Café, no. {i + 1} ({rng.integers(1950, 2001)})::{'|'.join(GENRES[own])}\n"
    for i, own in enumerate(has_genre)
]

user = np.sort(rng.integers(0, USERS, RATINGS))
film = rng.integers(0, FILMS, RATINGS)
liking = rng.normal(0, 0.6, USERS)[user] + has_genre[film] @ [0.6, -0.4, 0.2, 0.9, -1.2, 0]
stars = np.clip(np.round(3.4 + liking + rng.normal(0, 0.5, RATINGS)), 1, 5)
seconds = rng.integers(956_700_000, 1_046_400_000, RATINGS)  # From 2000 to early 2003.

Path("ml-1m").mkdir(exist_ok=True)
Path("ml-1m/movies.dat").write_text("".join(films), encoding="latin-1")
np.savetxt("ml-1m/ratings.dat", np.column_stack([user + 1, film + 1, stars, seconds]), "%d", "::")
