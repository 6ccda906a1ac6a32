"""Writes 20news/, made-up posts in a folder for each group, and a list of stop words."""

from pathlib import Path

import numpy as np

TOPICS = {
    "rec.autos": "engine wheel brake dealer mileage clutch sedan tyre gearbox fuel",
    "sci.med": "doctor patient dose symptom vaccine clinic fever therapy blood diet",
    "sci.space": "orbit launch rocket moon probe shuttle comet payload planet crater",
}
STOP_WORDS = ["the", "of", "and", "to", "is", "that", "from", "subject"]

rng = np.random.default_rng(0)
for group, words in TOPICS.items():
    folder = Path("20news", group)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(1000, 1080):
        length = rng.integers(10, 150)
        text = rng.choice([*words.split(), *STOP_WORDS[:6]], length).tolist()
        rare = f"X{rng.integers(10**6)}"
        post = f"From: {rare}\nSubject: {text[0].title()}?\n\n{' '.join(text)}.\n"
        (folder / str(number)).write_text(post)
Path("stop_words.txt").write_text("\n".join(STOP_WORDS) + "\n")
