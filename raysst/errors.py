"""Failures that the user can fix. The command line prints them as one message and exits 2."""


class RaysstError(Exception):
    """The base of every error that raysst raises on purpose."""


class InputError(RaysstError, ValueError):
    """A file, column, setting or model cannot be used as given."""


class ClusterError(RaysstError):
    """The cluster cannot be reached, or cannot supply what the run needs."""


class WorkerLostError(ClusterError):
    """An actor or a node died. The run can go on from its last checkpoint."""


class StorageError(RaysstError):
    """A result cannot be written."""
