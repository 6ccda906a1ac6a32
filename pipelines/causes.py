"""Finding why a job failed in its runner's trace, which may hold Python's inside Java's."""

import re

from recordbeam import errors
from recordbeam.errors import RecordbeamError, RunnerError

_OURS = re.compile(r"recordbeam\.errors\.(\w+Error): (.*?)(?: \[while running .*)?$", re.MULTILINE)
_OTHER_VERSION = re.compile(
    r"(a worker|the scheduler) has (no recordbeam|recordbeam \d).*?workers\."
)
_PYTHON = re.compile(r"Traceback \(most recent call last\):\n(?:[ \t].*\n)+(\S.*)")
_JAVA = re.compile(r"^Caused by: (.*)", re.MULTILINE)
_JAVA_PACKAGE = re.compile(r"\b(?:[a-z]\w*\.){2,}(?=[A-Z])")


def own_error(trace: str) -> RecordbeamError | None:
    """The error that a worker raised on purpose, as a local build would have raised it."""
    if found := _OTHER_VERSION.search(trace):
        return RunnerError(found[0])
    if not (raised := _OURS.findall(trace)):
        return None
    kind, message = raised[-1]
    error: RecordbeamError = getattr(errors, kind, RunnerError)(message)
    return error


def root_cause(trace: str) -> str:
    """One line: a worker's exception, or else the innermost of Java's."""
    if raised := _PYTHON.findall(trace):
        return str(raised[-1])
    causes = _JAVA.findall(trace) or trace.splitlines()[:1]
    return _JAVA_PACKAGE.sub("", causes[-1])
