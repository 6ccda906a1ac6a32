"""Showing a running build's progress on stderr."""

import contextlib
import sys
import time
from collections.abc import Callable

from recordbeam.errors import RecordbeamError
from recordbeam.planning.job import Job, Monitor

LINE_SECONDS = 10
_DOING = {
    "plan": "starting",
    "scan": "scanning",
    "count": "counting classes",
    "fit": "fitting",
    "write": "converting",
    "arrange": "arranging shards",
    "publish": "publishing",
}


def watching(job: Job, wait: Callable[[float], bool]) -> Callable[[float], bool]:
    """`wait`, which now and then also learns the round from the plans that remote workers store."""
    looked = time.monotonic()

    def wait_and_look(seconds: float) -> bool:
        nonlocal looked
        if time.monotonic() - looked >= LINE_SECONDS / 2:
            with contextlib.suppress(RecordbeamError):
                stored = job.storage.tree(f"{job.output}/{job.folder}")
                for name in job.rounds:
                    job.monitor.round = name if f"{name}.json" in stored else job.monitor.round
            looked = time.monotonic()
        return wait(seconds)

    return wait_and_look


def follow(monitor: Monitor, wait: Callable[[float], bool], *, quiet: bool) -> None:
    """Until `wait(seconds)` is true: a bar on a terminal, and otherwise a line now and then."""
    if quiet or not sys.stderr.isatty():
        started = shown = time.monotonic()
        while not wait(0.1):
            if not quiet and (now := time.monotonic()) - shown >= LINE_SECONDS:
                share = f" {monitor.done:.0%}" if monitor.total else ""
                print(
                    f"{_DOING[monitor.round]}{share}, {now - started:.0f} s",
                    file=sys.stderr,
                    flush=True,
                )
                shown = now
        return
    from rich import console, progress

    columns = (
        "{task.description}",
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(_DOING[monitor.round], total=1.001)
        while not wait(0.1):
            bar.update(task, description=_DOING[monitor.round], completed=monitor.done)
