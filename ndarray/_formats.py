"""Refuses a pickle that a later release wrote in a format which this one cannot read."""

from ndarray.errors import ArgumentError


def require_version(what: str, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise ArgumentError(
            f"this {what} was pickled in version {found} of the format, and this release of "
            f"ndarray reads up to version {newest}; upgrade ndarray"
        )
