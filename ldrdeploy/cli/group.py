"""The `ldrdeploy` group: finds commands, and turns failures into messages and exit statuses."""

import atexit
import os
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import Any

import click

from ldrdeploy import __version__
from ldrdeploy.errors import InputError, LdrdeployError

COMMANDS = (
    *("release", "sample", "inspect", "optimize", "calibrate", "compile", "evaluate"),
    *("devices", "bench", "gate", "compare", "locate", "verify"),
)
UNDECIDED = LdrdeployError.exit_status


class LazyGroup(click.Group):
    """Status 1 must mean a failed gate, so nothing else may end in Python's or Click's own 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        return import_module(f"ldrdeploy.cli.{name}").command

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process, which does not wait for steps that a failure has abandoned."""
        try:
            return super().__call__(*args, **kwargs)
        except SystemExit as ending:
            if ending.code in (InputError.exit_status, UNDECIDED) and threading.active_count() > 1:
                atexit._run_exitfuncs()  # These remove the steps' temporary folders.
                sys.stdout.flush()
                os._exit(int(ending.code))
            raise

    def invoke(self, ctx: click.Context) -> Any:
        # CI cancels a job with SIGTERM, which then cleans up as Ctrl-C does.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except LdrdeployError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_status)
        except OSError as error:
            click.echo(f"Error: {error}", err=True)
        except KeyboardInterrupt:
            click.echo("Interrupted; nothing was decided.", err=True)
        except Exception:
            traceback.print_exc()
            click.echo("Internal error; nothing was decided.", err=True)
        finally:
            signal.signal(signal.SIGTERM, previous)
        ctx.exit(UNDECIDED)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="ldrdeploy")
def main() -> None:
    """Compile an ONNX document localizer to gated INT8 artifacts.

    Exit status: 0 passed; 1 a gate failed; 2 bad input or usage; 3 could not be decided.
    """
