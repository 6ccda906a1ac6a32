"""The tables and the chart of results.md, from the results."""

import html
import math
from pathlib import Path

from benchmarks.harness import Figure

HEAD = "# Results\n\n`make bench ARGS=--publish` writes this page. See [the method](README.md)."


def publish(results: list[dict], folder: Path) -> None:
    (folder / "results.md").write_text(f"{HEAD}\n\n{tables(results)}\n")
    speedups = [f for r in results for f in figures(r) if f.unit == "×" and f.at_least is not None]
    (folder / "results.svg").write_text(chart(speedups))


def figures(result: dict) -> list[Figure]:
    return [Figure(**{k: v for k, v in f.items() if k != "verdict"}) for f in result["figures"]]


def described(conditions: dict) -> str:
    scale = (
        "" if conditions["scale"] == 1 else f" **Sizes are {conditions['scale']:g}× the stated.**"
    )
    text = "Measured on {date}, on {machine}, with files on {filesystem}. {software}."
    return text.format(**conditions) + scale


def tables(results: list[dict]) -> str:
    where = [described(result["conditions"]) for result in results]
    usual = max(where, key=where.count)
    lines = [usual, "", "![Speed-ups and their targets](results.svg)"]
    for result, own in zip(results, where, strict=True):
        lines += ["", f"## {result['title']}", "", *([own, ""] if own != usual else [])]
        lines += ["| Figure | Measured | Target | | Detail |", "|---|--:|--:|---|---|"]
        for f in figures(result):
            verdict = "**missed**" if f.verdict == "missed" else f.verdict
            lines.append(f"| {f.name} | {f.measured} | {f.target} | {verdict} | {f.note} |")
    return "\n".join(lines)


def chart(speedups: list[Figure]) -> str:
    """Bars on a log scale that start at 1, each with a tick at its target."""
    values = [1, 10, *(v for f in speedups for v in (f.value, f.at_least))]
    low, high = math.log10(min(values)), math.log10(max(values))
    left, top, step = 440, 56, 20
    bottom = top + step * len(speedups)

    def x(value: float) -> int:
        return round(left + 380 * (math.log10(value) - low) / (high - low))

    def text(at: float, y: int, words: str, anchor: str = "start") -> str:
        return f'<text x="{at}" y="{y}" text-anchor="{anchor}">{html.escape(words)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 890 {bottom + 12}" '
        'font-family="sans-serif" font-size="12" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        text(12, 20, "Times faster, on a log scale. A tick marks the target; orange bars miss it."),
    ]
    for power in range(math.floor(high) + 1):
        parts.append(f'<path d="M{x(10**power)} {top - 6}V{bottom}" stroke="#ccc"/>')
        parts.append(text(x(10**power), top - 12, f"{10**power:,}×", "middle"))
    for y, f in zip(range(top, bottom, step), speedups, strict=True):
        colour = "#3b7dbf" if f.verdict == "met" else "#e08a1e"
        parts += [
            text(left - 8, y + 12, f.name, "end"),
            f'<path d="M{x(1)} {y + 8}H{x(f.value)}" stroke="{colour}" stroke-width="12"/>',
            f'<path d="M{x(f.at_least)} {y}v16" stroke="#222" stroke-width="2"/>',
            text(x(max(f.value, f.at_least, 1)) + 6, y + 12, f.measured),
        ]
    return "\n".join([*parts, "</svg>\n"])
