"""Tables, sparse matrices and images to SageMaker and MXNet RecordIO, and back.

Each name is imported when it is first used, so that reading never loads Beam or Arrow.
"""

import importlib
from typing import TYPE_CHECKING, Any

from recordbeam.errors import (
    DataError,
    InputChangedError,
    NoInputError,
    RecordbeamError,
    RecordbeamWarning,
    RunnerError,
    StorageError,
    UsageError,
)

if TYPE_CHECKING:
    from recordbeam.checks.verify import verify
    from recordbeam.exporting.export import export
    from recordbeam.reading.arrays import read
    from recordbeam.wire.messages import Record
    from recordbeam.writing import write

__version__ = "0.1.0"

_HOMES = {
    "Record": "wire.messages",
    "export": "exporting.export",
    "read": "reading.arrays",
    "verify": "checks.verify",
    "write": "writing",
}

__all__ = [
    "DataError",
    "InputChangedError",
    "NoInputError",
    "Record",
    "RecordbeamError",
    "RecordbeamWarning",
    "RunnerError",
    "StorageError",
    "UsageError",
    "export",
    "read",
    "verify",
    "write",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recordbeam' has no attribute {name!r}")
    value = getattr(importlib.import_module(f"recordbeam.{_HOMES[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
