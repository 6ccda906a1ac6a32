"""What each store's exceptions mean. Their libraries translate only some into Python's own."""

import errno

_NO_CREDENTIALS = (
    "ClientAuthenticationError",
    "DefaultCredentialsError",
    "NoCredentialsError",
    "PartialCredentialsError",
    "RefreshError",
)


def status(error: BaseException) -> int | None:
    """The HTTP status behind an error of s3fs, gcsfs, adlfs or aiohttp, if it shows."""
    response = getattr(error.__cause__, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    if str(error).startswith("Forbidden: "):  # All that gcsfs says of a 403.
        return 403
    codes = (getattr(error, name, None) for name in ("status_code", "status", "code"))
    return next((code for code in codes if isinstance(code, int)), None)


def plain(error: Exception) -> Exception:
    """The built-in exception that says the same, for failures that no retry can mend."""
    code = status(error)
    if code in (401, 403) or type(error).__name__ in _NO_CREDENTIALS:
        said = "access is denied" if code else str(error)
        return PermissionError(errno.EACCES, said) if type(error) is not PermissionError else error
    if code == 404:
        return FileNotFoundError()
    return FileExistsError(errno.EEXIST, "it exists") if code == 412 else error
