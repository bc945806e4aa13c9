"""What this package raises."""


class Error(Exception):
    """The base of the others."""


class InvalidError(Error, ValueError):
    """A bad shape, config or argument."""


class LibraryNotFoundError(Error, OSError):
    """A C library could not be loaded."""


class NoDaemonError(Error, ConnectionError):
    """Nothing answers on the socket, or this user may not open it."""


class TimedOutError(Error, TimeoutError):
    """The daemon did not answer in time, or the job is not finished yet."""


class RefusedError(Error):
    """The daemon answered with an error. From Client.call, `code` is its JSON-RPC code."""

    code: int | None = None


class JobFailedError(Error):
    """The job failed in some shape, or was cancelled."""
