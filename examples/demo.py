"""From a CSV file of handwritten digits to a RecordIO dataset, and on to a trained model."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import recordbeam as rb

FOLDER = "out/demo"


def command(line: str) -> None:
    print(f"\n$ recordbeam {line}", flush=True)
    subprocess.run([sys.executable, "-m", "recordbeam", *shlex.split(line)], check=True)


def draw(images: np.ndarray) -> str:
    """8 x 8 images of 17 grey levels, side by side."""
    shades = np.array(["  ", "..", "++", "##", "@@"])[images.reshape(-1, 8, 8).astype(int) // 4]
    return "\n".join("  ".join(map("".join, line)) for line in shades.swapaxes(0, 1))


def main() -> None:
    digits = load_digits()
    Path(FOLDER).mkdir(parents=True, exist_ok=True)
    header = ",".join(["digit", *digits.feature_names])
    table = np.column_stack([digits.target, digits.data])
    np.savetxt(f"{FOLDER}/digits.csv", table, "%d", ",", header=header, comments="")
    print(f"Wrote scikit-learn's {len(table):,} handwritten digits to {FOLDER}/digits.csv")

    dataset = f"{FOLDER}/digits"
    command(
        f"build {FOLDER}/digits.csv -o {dataset} --label digit "
        "--split train=0.8,test=0.2 --stratify --shuffle"
    )
    command(f"inspect {dataset}")

    x, y = rb.read(f"{dataset}/train")
    test_x, test_y = rb.read(f"{dataset}/test")
    print(f'\n>>> x, y = rb.read("{dataset}/train")\nx is {x.dtype} {x.shape}, y is {y.shape}')

    model = LogisticRegression(max_iter=1000).fit(x / 16, y)
    guesses = model.predict(test_x / 16)
    print("\nA logistic regression, trained on these rows, reads the test digits:\n")
    print(draw(test_x[:4]))
    print("".join(f"read as {guess:.0f}".center(18) for guess in guesses[:4]))
    print(f"\nAccuracy on {len(test_y)} test rows: {np.mean(guesses == test_y):.1%}")


if __name__ == "__main__":
    main()
