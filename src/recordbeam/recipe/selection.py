"""COLS: columns by name, glob, position or range."""

import difflib
import fnmatch
import re
from collections.abc import Iterable, Sequence

from recordbeam.errors import UsageError
from recordbeam.wording import listed


def folded(name: str) -> str:
    """A name without what people vary by accident: letter case and padding."""
    return name.strip().casefold()


class Selector:
    """Finds columns among `names`. Those in `by_name_only` have no position and match no glob."""

    def __init__(self, names: Sequence[str], by_name_only: Sequence[str] = ()) -> None:
        self._names = list(names)
        self._all = [*names, *by_name_only]
        self._exact = set(self._all)
        self._folded: dict[str, list[str]] = {}
        for name in self._all:
            self._folded.setdefault(folded(name), []).append(name)

    def named(self, name: str) -> str | None:
        """The column with this name, else the only one that has it in another letter case."""
        if name in self._exact:
            return name
        alike = self._folded.get(folded(name), [])
        return alike[0] if len(alike) == 1 else None

    def find(self, spec: str) -> list[str]:
        """The columns that one name, position, half-open range or glob means."""
        if (name := self.named(spec)) is not None:
            return [name]
        spec = spec.strip()
        if re.fullmatch(r"-?\d{1,9}", spec):
            inside = -len(self._names) <= int(spec) < len(self._names)
            return [self._names[int(spec)]] if inside else []
        if ends := re.fullmatch(r"(-?\d{1,9})?:(-?\d{1,9})?", spec):
            start, stop = (int(end) if end else None for end in ends.groups())
            return self._names[start:stop] if (stop or 0) <= len(self._names) else []
        return [name for name in self._names if fnmatch.fnmatchcase(name, spec)] or [
            name for name in self._names if fnmatch.fnmatchcase(folded(name), folded(spec))
        ]

    def select(self, specs: Iterable[str], flag: str | None) -> list[str]:
        """The columns of a COLS option, once each. With a `flag`, every part must match."""
        chosen: dict[str, None] = {}
        for whole in specs:
            for spec in [whole] if self.named(whole) is not None else whole.split(","):
                found = self.find(spec)
                if flag and not found:
                    close = difflib.get_close_matches(spec, self._all[:2000], 1)
                    raise UsageError(
                        f'{flag}: there is no column "{spec}". '
                        + (f'Did you mean "{close[0]}"? ' if close else "")
                        + f"The {len(self._all)} columns are {listed(self._all)}."
                    )
                chosen |= dict.fromkeys(found)
        return list(chosen)
