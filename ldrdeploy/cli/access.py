"""The flags that say how to reach devices."""

from pathlib import Path
from typing import Any

import click

from ldrdeploy.cli.options import group
from ldrdeploy.cli.values import Limit


def _access(**values: Any) -> Any:
    from ldrdeploy.devices.contract import Access

    return Access(**values)


access = group(
    "access",
    _access,
    adb_server={"metavar": "HOST:PORT", "help": "An adb server other than this host's."},
    team_id={"help": "The Apple team that signs the runner for ios: devices."},
    ssh_config={
        "type": click.Path(exists=True, dir_okay=False, path_type=Path),
        "help": "A file for ssh to read instead of ~/.ssh/config.",
    },
    ssh_python={"help": "The Python that has OpenVINO on ssh: hosts.  [default: python3]"},
    wait={"type": Limit(0), "help": "Seconds to wait for a device in use.  [default: 600]"},
)
