"""The `ldrdeploy` group: finds commands, and turns failures into messages and exit statuses."""

import io
import signal
import traceback
import warnings
from importlib import import_module
from typing import Any

import click

from ldrdeploy import __version__
from ldrdeploy.cli import streams
from ldrdeploy.core.errors import LdrdeployError, explain
from ldrdeploy.core.text import printable

COMMANDS = (
    *("release", "sample", "inspect", "optimize", "calibrate", "compile", "evaluate"),
    *("devices", "bench", "gate", "compare", "locate", "verify"),
)
UNDECIDED = LdrdeployError.exit_status


def _log_verbosely(ctx: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted and not ctx.meta.get(__name__):
        ctx.meta[__name__] = True
        ctx.find_root().with_resource(streams.debug_log())


_VERBOSE = click.Option(
    ["-v", "--verbose"],
    is_flag=True,
    expose_value=False,
    callback=_log_verbosely,
    help="Log what is being done, and why, to standard error.",
)


class LazyGroup(click.Group):
    """Exit status 1 means a failed gate, so this keeps Python and Click from exiting with 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        command = import_module(f"ldrdeploy.cli.{name}").command
        if _VERBOSE not in command.params:
            command.params.append(_VERBOSE)
        return command

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run as the whole process, whose streams and warnings are then ours to set."""
        streams.protect()
        # An image that is too large gets an error of our own.
        warnings.filterwarnings("ignore", message=r"Image size \(\d+ pixels\) exceeds limit")
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        # CI cancels a job with SIGTERM, which then cleans up as Ctrl-C does.
        previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            return super().invoke(ctx)
        except click.exceptions.Exit:
            raise
        except click.ClickException as error:
            error.show(message := io.StringIO())
            streams.print_error(message.getvalue())
            ctx.exit(error.exit_code)
        except LdrdeployError as error:
            # Further lines are indented, so that no name in them can pass for a verdict.
            streams.print_error(f"Error: {error}".replace("\n", "\n  "))
            ctx.exit(error.exit_status)
        except OSError as error:
            streams.print_error(f"Error: {printable(explain(error))}")
        except KeyboardInterrupt:
            streams.print_error("Interrupted; nothing was decided.")
        except Exception:
            streams.print_error(f"{traceback.format_exc()}Internal error; nothing was decided.")
        finally:
            signal.signal(signal.SIGTERM, previous)
        ctx.exit(UNDECIDED)


@click.group(
    cls=LazyGroup, params=[_VERBOSE], context_settings={"help_option_names": ["-h", "--help"]}
)
@click.version_option(__version__, prog_name="ldrdeploy")
@click.pass_context
def main(ctx: click.Context) -> None:
    """Compile an ONNX document localizer to gated INT8 artifacts.

    Exit status: 0 passed; 1 a gate failed; 2 bad input or usage; 3 could not be decided.
    """
    if ctx.invoked_subcommand == "release":
        from ldrdeploy.core import progress

        ctx.with_resource(progress.logging_stages())
