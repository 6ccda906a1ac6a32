"""The exceptions, each with its exit code. All hold one message, so they pickle."""


class RecordbeamError(Exception):
    """Base of every error that recordbeam raises on purpose."""

    exit_code = 1


class UsageError(RecordbeamError, ValueError):
    """The call is wrong: an option is missing, unknown or at odds with another."""

    exit_code = 2


class DataError(RecordbeamError, ValueError):
    """The data is bad. The message gives the place and the remedy."""

    exit_code = 3


class NoInputError(RecordbeamError):
    """An input is missing, or holds no rows."""

    exit_code = 4


class StorageError(RecordbeamError):
    """Storage refused or failed, or another build got there first."""

    exit_code = 5


class RunnerError(RecordbeamError):
    """The Beam runner or one of its workers failed."""

    exit_code = 5


class InputChangedError(RecordbeamError):
    """An input changed while the build was reading it."""

    exit_code = 6


class RecordbeamWarning(UserWarning):
    """The work was done, but something about it should be known."""
