"""The warnings of a build, from what it counted."""

import collections
import unicodedata
from collections.abc import Mapping

from recordbeam.features.state import State
from recordbeam.features.tally import Tally
from recordbeam.wording import counted, listed


def _by_column(counts: Mapping[str, int], rows: int | None = None) -> str:
    most = collections.Counter(counts).most_common(8)
    shown = ", ".join(
        f'{n:,}{f" ({n / rows:.1%})" if rows else ""} in "{name}"' for name, n in most
    )
    return shown + (f", and others in {len(counts) - 8} more columns" if len(counts) > 8 else "")


def warnings_about(tally: Tally, state: State | None, refitted: bool) -> list[str]:
    """Everything that happened to the data and that the user did not spell out."""
    found, counts = [], tally.counts
    written = tally.rows_written
    blocks = list(state.blocks()) if state else []
    numbers = {
        block.name for block in blocks if block.kind in ("number", "vector") and block.fill is None
    }
    if nans := {name: n for name, n in counts.get("missing", {}).items() if name in numbers}:
        found.append(
            f"{counted(sum(nans.values()), 'missing value')} became NaN: {_by_column(nans)}. Most "
            "algorithms refuse NaN; --fill replaces it."
        )
    if infinite := counts.get("infinite"):
        found.append(f"values are infinite: {_by_column(infinite)}. --clip limits them.")
    if rounded := counts.get("rounded"):
        found.append(
            f"large whole numbers were rounded: {_by_column(rounded)}. float32 is exact up to "
            "16777216, and --dtype float64 up to 2^53; --id and --one-hot keep any."
        )
    if not refitted and (unseen := counts.get("unseen")):
        found.append(
            f"values were not seen when the state was fitted: {_by_column(unseen, written)}. "
            "They share their column's last position; --refit starts afresh."
        )
    if skipped := counts.get("skipped"):
        kinds = {kind: f"{kind} line" if kind in ("empty", "title") else kind for kind in skipped}
        found.append(f"passed over: {', '.join(counted(n, kinds[k]) for k, n in skipped.items())}.")
    found += [f"{counted(n, 'image')}: {what}" for what, n in counts.get("images", {}).items()]
    found += list(counts.get("doubts", ()))[:5]
    if tally.rows_rejected:
        found.append(
            f"{counted(tally.rows_rejected, 'bad row')} went to rejected/. The first is "
            f"{tally.first_rejected}."
        )
    if not state:
        return found
    if state.index_base is not None and "weight" in state.columns.labels:
        found.append(
            "a pair that opens a line was read as label:weight. If the rows have no label, "
            "pass --no-label."
        )
    if state.positive and tally.labels and sum(counts.get("positive", {}).values()) in (0, written):
        found.append(f"--positive {state.positive} gives every row the same label.")
    vocabularies = {f'categories of "{block.name}"': block.categories for block in blocks}
    for what, words in {"classes": state.classes, **vocabularies}.items():
        if alike := _lookalikes(words or []):
            found.append(
                f"the {what} {listed(alike, 6)} differ only in letter case, Unicode form or a "
                "final full stop, and are kept apart."
            )
    return found


def _lookalikes(words: list[str]) -> list[str]:
    texts = [word for word in words if not (word.isascii() and word.isdigit())]
    plain = [unicodedata.normalize("NFKC", word).casefold().rstrip(".") for word in texts]
    counts = collections.Counter(plain)
    return [
        word for own, word in sorted(p for p in zip(plain, texts, strict=True) if counts[p[0]] > 1)
    ]
