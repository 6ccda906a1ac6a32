"""Writes one day of made-up clicks: python simulate.py HOME 2026-12-24"""

import random
import sys
from pathlib import Path

home, date = sys.argv[1:]
chance = random.Random(date)
folder = Path(home, "logs", f"date={date}")
folder.mkdir(parents=True, exist_ok=True)
with open(folder / "clicks.csv", "w") as file:
    print("click,country,page,seconds,bought", file=file)
    for number in range(1000):
        country, page = chance.choice(["DE", "IN", "NA", "PE"]), chance.randrange(200)
        seconds = chance.expovariate(1 / 40)
        bought = int(chance.random() < seconds / 400)
        print(f"{date}/{number},{country},/item/{page},{seconds:.1f},{bought}", file=file)
