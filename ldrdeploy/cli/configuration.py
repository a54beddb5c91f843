"""Reads `ldrdeploy.toml` into the defaults of a command, so that the command line wins.

max-drop = 0.002           a flag, for every command that has it
[bench]                    flags for one command
[limits."adb:SERIAL"]      limits for one device
"""

import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import click

from ldrdeploy.core.errors import InputError
from ldrdeploy.records.limits import DEVICE_LIMITS

FILE_NAME = "ldrdeploy.toml"
FORMAT = 1
DEVICE_TABLES = "ldrdeploy.device_limits"
"""The key in `Context.meta` of {device: {limit: value}}."""

_OWNERS = {"out": "release", "csv": "compare"}
"""Flags whose meaning depends on the command, with the command that a top-level value goes to."""


def load(ctx: click.Context, _: click.Parameter, path: Path | None) -> None:
    """The callback of `--config`. The whole file is checked, whichever command reads it."""
    # The settings of the user's own model would only break the sample.
    if path is None and (ctx.params.get("sample") is True or not Path(FILE_NAME).is_file()):
        return
    file = _File(path or Path(FILE_NAME), ctx)
    settings = file.read()
    ctx.meta[DEVICE_TABLES] = file.device_limits(settings.pop("limits", {}))
    ctx.default_map = file.defaults(settings)


def _key(written: str) -> str:
    return written.lstrip("-").lower().replace("_", "-")


def _parameters(command: click.Command) -> dict[str, click.Parameter]:
    """What the file can set for `command`: its flags, and the MODEL argument."""
    return {
        _key(flag): parameter
        for parameter in command.params
        if parameter.expose_value
        and (isinstance(parameter, click.Option) or parameter.name == "model")
        for flag in parameter.opts
    }


@dataclass
class _File:
    path: Path
    ctx: click.Context

    def __post_init__(self) -> None:
        from ldrdeploy.cli.group import main

        commands = {name: main.get_command(self.ctx, name) for name in main.list_commands(self.ctx)}
        self.commands = {name: _parameters(found) for name, found in commands.items() if found}
        self.anywhere = {
            key: parameter for own in self.commands.values() for key, parameter in own.items()
        }

    def read(self) -> dict[str, Any]:
        try:
            settings = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise self._error("it is not UTF-8 text; save it as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            hint = "Text goes in quotes, a Windows path in 'single' ones, and decimals take a point"
            raise self._error(f"{error}. {hint}") from None
        settings = self._by_key(settings)
        if (found := settings.pop("format", FORMAT)) != FORMAT:
            raise self._error(f"it has format {found}, and this ldrdeploy reads format {FORMAT}")
        return settings

    def defaults(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The running command's values, by parameter name."""
        running = self.ctx.command.name or ""
        tables = {key: value for key, value in settings.items() if isinstance(value, dict)}
        common = {key: value for key, value in settings.items() if key not in tables}
        self._refuse_unknown(common, self.anywhere, "setting")
        self._refuse_unknown(tables, [*self.commands, "limits"], "table")
        tables = {name: self._by_key(table) for name, table in tables.items()}
        for name, table in tables.items():
            self._refuse_unknown(table, self.commands[name], f"setting of [{name}]")
        own = self.commands[running]
        chosen = {
            key: value
            for key, value in common.items()
            if key in own and _OWNERS.get(key, running) == running
        } | tables.get(running, {})
        return {
            str(own[key].name): self._checked(key, value, own[key]) for key, value in chosen.items()
        }

    def device_limits(self, tables: Any) -> dict[str, dict[str, float]]:
        if not isinstance(tables, dict) or not all(isinstance(t, dict) for t in tables.values()):
            raise self._error('limits go under a device, as in [limits."adb:SERIAL"]')
        limits: dict[str, dict[str, float]] = {}
        for device, written in tables.items():
            self._refuse_unknown(
                [device.partition(":")[0]], ["local", "adb", "ios", "ssh", "qemu"], "kind of device"
            )
            table = self._by_key(written)
            self._refuse_unknown(table, map(_key, DEVICE_LIMITS), f"limit of {device}")
            limits[device] = {
                key.replace("-", "_"): self._checked(key, value, self.anywhere[key])
                for key, value in table.items()
            }
        return limits

    def _checked(self, key: str, value: Any, parameter: click.Parameter) -> Any:
        """`value` as if it had been typed, with paths taken from the file's folder."""
        if isinstance(value, float) and parameter.type is click.STRING:
            raise self._error(f"{key} is text; put it in quotes, or 1.10 would be read as 1.1")
        items = value if isinstance(value, list) else [value]
        texts = [str(item) for item in items] if parameter.multiple else [",".join(map(str, items))]
        if isinstance(parameter.type, click.Path):
            paths = [Path(text.replace("\\", "/")).expanduser() for text in texts]
            return self._shaped([str(self.path.parent / path) for path in paths], parameter)
        try:
            converted = [parameter.type.convert(text, parameter, self.ctx) for text in texts]
        except click.BadParameter as error:
            raise self._error(f"{key}: {error.message}") from None
        return self._shaped(converted, parameter)

    @staticmethod
    def _shaped(values: list[Any], parameter: click.Parameter) -> Any:
        return values if parameter.multiple else values[0]

    def _by_key(self, table: Mapping[str, Any]) -> dict[str, Any]:
        keys = [_key(written) for written in table]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise self._error(f"{repeated[0]} is set twice")
        return dict(zip(keys, table.values(), strict=True))

    def _refuse_unknown(self, keys: Iterable[str], known: Iterable[str], kind: str) -> None:
        names = sorted(known)
        for key in keys:
            if key not in names:
                close = get_close_matches(key, names, n=1)
                hint = f"did you mean {close[0]!r}" if close else f"choose from {', '.join(names)}"
                raise self._error(f"{key!r} is not a {kind}; {hint}", "?" if close else ".")

    def _error(self, cause: str, end: str = ".") -> InputError:
        return InputError(f"{self.path}: {cause}{end}")
