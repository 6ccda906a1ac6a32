"""Keeping Beam's logging out of a program that did not ask for it, without changing any level."""

import contextlib
import logging
import os
from collections.abc import Iterator

_BEAM = f"{os.sep}apache_beam{os.sep}"
# Both are false alarms: in_memory does run in parallel, and a build has no use for apitools.
_FALSE = ("If direct_num_workers is not equal to 1", "apitools not found")
_ALARMISTS = ("", "apache_beam.runners.portability.fn_api_runner.fn_runner")


class _LastResort(logging.Handler):
    """Python's handler of last resort, for all but Beam. It also stops Beam's basicConfig."""

    def emit(self, record: logging.LogRecord) -> None:
        handlers, logger = [], logging.getLogger(record.name)
        while True:
            handlers += logger.handlers
            if not logger.parent:
                break
            logger = logger.parent
        if handlers == [self] and _BEAM not in record.pathname and logging.lastResort:
            logging.lastResort.handle(record)


@contextlib.contextmanager
def hushed() -> Iterator[None]:
    """A program that has set up logging still gets Beam's records, as its levels allow."""

    def true(record: logging.LogRecord) -> bool:
        return not str(record.msg).startswith(_FALSE)

    handler, loggers = _LastResort(logging.WARNING), list(map(logging.getLogger, _ALARMISTS))
    logging.root.addHandler(handler)
    for logger in loggers:
        logger.addFilter(true)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
        for logger in loggers:
            logger.removeFilter(true)
