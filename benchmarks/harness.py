"""What a case works with: timers, child processes, folders and figures."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

RECORDBEAM = (sys.executable, "-m", "recordbeam")

# A child's peak memory starts at its parent's, so a small process stands in between.
_STOPWATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[2:])
seconds = time.perf_counter() - start
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(sys.argv[1], "w") as file:
    print(seconds, peak, usage.ru_oublock * 512, file=file)
sys.exit(code)
"""


class Skipped(Exception):
    """A case cannot run on this machine, such as for want of a peer."""


@dataclass(frozen=True)
class Figure:
    """One measurement, and its target if it has one."""

    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    def _shown(self, value: float) -> str:
        number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
        return f"{number}{'' if self.unit in ('×', '%') else ' '}{self.unit}"

    @property
    def measured(self) -> str:
        return self._shown(self.value)

    @property
    def target(self) -> str:
        if self.at_least is not None:
            return f"≥ {self._shown(self.at_least)}"
        return "" if self.at_most is None else f"≤ {self._shown(self.at_most)}"

    @property
    def verdict(self) -> str:
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "missed"
        return "" if self.at_most is None else "met" if self.value <= self.at_most else "missed"


def speedup(
    name: str, ours: float, peer: float, at_least: float | None = None, note: str = ""
) -> Figure:
    """How many times faster than the peer, from seconds."""
    return Figure(name, peer / ours, "×", at_least=at_least, note=_times(ours, peer, note))


def cost(
    name: str, ours: float, base: float, at_most: float | None = None, note: str = ""
) -> Figure:
    """How many times as long as the base, from seconds."""
    return Figure(name, ours / base, "×", at_most=at_most, note=_times(ours, base, note))


def _times(ours: float, other: float, note: str) -> str:
    ours_text, other_text = (f"{s:,.0f}" if s >= 100 else f"{s:.3g}" for s in (ours, other))
    return f"{ours_text} s against {other_text} s" + (f"; {note}" if note else "")


def require_equal(what: str, ours: object, expected: object) -> None:
    """No figure is given for a wrong result."""
    if ours != expected:
        raise AssertionError(f"{what}: got {ours}, expected {expected}")


@dataclass(frozen=True)
class Run:
    """A finished child process. `peak_mb` includes its own children.

    `bytes_written` is the kernel's count of what it wrote to disks, and 0 for files in memory.
    """

    seconds: float
    peak_mb: float
    stdout: str
    bytes_written: float = 0.0

    @property
    def json(self) -> dict:
        return json.loads(self.stdout[self.stdout.index("{") :])  # The SDK logs to stdout.


@dataclass(frozen=True)
class Bench:
    """`work` keeps inputs from run to run. `scratch`, inside it, is emptied after each case."""

    work: Path
    scratch: Path
    scale: float
    repeat: int

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def cached(self, name: str, make: Callable[[Path], object]) -> Path:
        """A folder that `make` fills once for each scale."""
        folder = self.work / f"scale-{self.scale:g}" / name
        if not folder.exists():
            draft = Path(tempfile.mkdtemp(dir=self.scratch))
            make(draft)
            folder.parent.mkdir(exist_ok=True)
            draft.rename(folder)
        return folder

    def fresh(self, name: str = "out") -> Path:
        """An empty folder in `scratch`."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        (self.scratch / name).mkdir()
        return self.scratch / name

    def time(self, action: Callable[[], object]) -> float:
        """The least wall-clock seconds of `repeat` calls."""
        times = []
        for _ in range(self.repeat):
            start = time.perf_counter()
            result = action()
            times.append(time.perf_counter() - start)
            del result
        return min(times)

    def run(self, *command: object, repeat: int | None = None, fresh: str | None = None) -> Run:
        """The fastest of `repeat` runs of a command, with the highest peak of any.

        The folder `fresh`, in `scratch`, is emptied before each.
        """
        runs = []
        for _ in range(repeat or self.repeat):
            if fresh:
                self.fresh(fresh)
            runs.append(self._run_once([str(word) for word in command]))
        best = min(runs, key=lambda run: run.seconds)
        return replace(best, peak_mb=max(run.peak_mb for run in runs))

    def build(self, *options: object, repeat: int | None = None) -> Run:
        """`recordbeam build` from nothing into `scratch/out`, by default with two workers."""
        workers = () if "--workers" in options else ("--workers", 2)
        command = (*RECORDBEAM, "build", *options, *workers, "-o", self.scratch / "out", "--json")
        return self.run(*command, repeat=repeat, fresh="out")

    def shards(self, channel: str = "train") -> list[Path]:
        """What the last `build` wrote, in order."""
        return sorted((self.scratch / "out" / channel).iterdir())

    def _run_once(self, command: list[str]) -> Run:
        report, out, err = (self.scratch / name for name in ("stopwatch", "stdout", "stderr"))
        os.sync()  # Or the run would wait for the writes of the one before.
        with open(out, "wb") as stdout, open(err, "wb") as stderr:
            watch = [sys.executable, "-S", "-c", _STOPWATCH, str(report), *command]
            process = subprocess.Popen(watch, stdout=stdout, stderr=stderr, cwd=self.scratch)
            together = max(_resident_bytes(process), default=0)
        if process.returncode:
            raise RuntimeError(f"{' '.join(command)} failed:\n{err.read_text()[-2000:]}")
        seconds, largest, written = map(float, report.read_text().split())
        return Run(seconds, max(together, largest) / 1e6, out.read_text(), written)


def _resident_bytes(process: subprocess.Popen) -> Iterator[int]:
    """The memory of all processes below this one, ten times a second, until it ends."""
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            children = psutil.Process(process.pid).children(recursive=True)
            yield sum(child.memory_info().rss for child in children)
        time.sleep(0.1)


Case = Callable[[Bench], Iterator[Figure]]
CASES: dict[str, Case] = {}


def case(function: Case) -> Case:
    CASES[function.__name__.replace("_", "-")] = function
    return function
