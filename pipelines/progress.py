"""Showing a running build's progress on stderr."""

import sys
import time
from collections.abc import Callable

from recordbeam.building.job import Monitor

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
