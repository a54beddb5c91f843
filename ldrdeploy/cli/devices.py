from typing import Any

import click

from ldrdeploy.cli import options
from ldrdeploy.cli.access import access
from ldrdeploy.cli.output import print_json
from ldrdeploy.core.text import encodable


@click.command("devices")
@click.argument("names", metavar="[DEVICE]...", nargs=-1)
@access
@options.as_json
@options.config
def command(names: tuple[str, ...], access: Any, as_json: bool) -> None:
    """List the devices within reach, or describe the named ones, such as ssh:HOST."""
    from ldrdeploy.core.errors import DeviceError
    from ldrdeploy.devices.listing import survey
    from ldrdeploy.report import latency, terminal

    found, failures = survey(names, access)
    faults = [device.fault for device in found if device.fault]
    if as_json:
        described = [one.model_dump(exclude={"runs", "notes"}) for one in found]
        print_json(encodable({"devices": described, "failures": failures}))
    else:
        if rows := [
            latency.device_row(one.name, one.info, one.condition) for one in found if one.info
        ]:
            terminal.print_table(latency.DEVICE_HEADINGS, rows)
        for message in (*faults, *failures):
            terminal.print_line(message, "yellow")
    if names and faults:
        click.get_current_context().exit(DeviceError.exit_status)
