"""The failures that users are told about, each with the exit status that it leads to."""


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
