"""The C extension: the loops that NumPy cannot do. Each has a plain twin beside its caller."""

import functools
import importlib
import os
import warnings
from types import ModuleType

from recordbeam.errors import RecordbeamWarning


@functools.cache
def loops() -> ModuleType | None:
    """The extension, or None where it was not built or RECORDBEAM_REFERENCE=1 turns it off."""
    if os.environ.get("RECORDBEAM_REFERENCE") == "1":
        return None
    try:
        return importlib.import_module("recordbeam.native._loops")
    except ImportError:
        warnings.warn(
            "recordbeam's C extension is not built, so it uses the slow reference path. The bytes "
            "are the same. For full speed, install a C compiler and reinstall recordbeam.",
            RecordbeamWarning,
            stacklevel=2,
        )
        return None
