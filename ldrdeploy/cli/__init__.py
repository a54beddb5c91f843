"""The command line. `cli/<name>.py` holds the command `<name>`, and imports its stage when run."""

from ldrdeploy.cli.group import main

__all__ = ["main"]
