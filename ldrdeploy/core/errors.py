"""The failures that users are told about, each with the exit status that it leads to."""

import errno
import tempfile

OUT_OF_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
"""A full disk, a used-up quota, and a limit on the size of files."""


class LdrdeployError(Exception):
    """A failure whose message names the cause, and needs no traceback."""

    exit_status = 3


class InputError(LdrdeployError):
    """A file, flag or setting that the user has to change."""

    exit_status = 2


class ModelError(InputError):
    """A model that cannot be read, recognised or compiled."""


class DataError(InputError):
    """Labels or images that cannot be read."""


class DeviceError(LdrdeployError):
    """A device that was lost or misbehaved, so that nothing could be decided on it."""


def explain(error: OSError) -> str:
    """A sentence with the path and the cause. Python names no path where a write fails."""
    if error.filename is not None:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    if error.errno in OUT_OF_SPACE:
        return f"Temporary files in {tempfile.gettempdir()} cannot be written: {error.strerror}."
    return str(error)
