"""Apple's command-line tools.

coremltools has its own calls to them, which need `devicectl` on the PATH, overlook phones whose
tunnel is not up yet, lose the output of a failed build, and pass paths to a shell unquoted.
"""

import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices.contract import GlitchError
from ldrdeploy.devices.protocol import last_words

_COMMAND_SECONDS, _BUILD_SECONDS = 120, 900
_API_KEY = {
    "APP_STORE_CONNECT_KEY_PATH": "-authenticationKeyPath",
    "APP_STORE_CONNECT_KEY_ID": "-authenticationKeyID",
    "APP_STORE_CONNECT_ISSUER_ID": "-authenticationKeyIssuerID",
}
"""With these variables set, Xcode can fetch a provisioning profile while nobody is signed in."""


def _at(group: str, key: str) -> str:
    return Field("", validation_alias=AliasPath(f"{group}Properties", key))


class Listing(BaseModel):
    identifier: str = ""
    udid: str = _at("hardware", "udid")
    kind: str = _at("hardware", "deviceType")
    product: str = _at("hardware", "productType")
    model: str = _at("hardware", "marketingName")
    version: str = _at("device", "osVersionNumber")
    build: str = _at("device", "osBuildUpdate")
    developer_mode: str = _at("device", "developerModeStatus")
    pairing: str = _at("connection", "pairingState")
    tunnel: str = _at("connection", "tunnelState")


def list_phones(asker: str) -> list[Listing]:
    with tempfile.NamedTemporaryFile(suffix=".json") as output:
        _run(asker, "xcrun", "devicectl", "list", "devices", "--json-output", output.name)
        try:
            listed = json.loads(Path(output.name).read_bytes())["result"]["devices"]
            found = [Listing.model_validate(one) for one in listed]
        except (ValueError, KeyError, TypeError):
            raise GlitchError(
                f"{asker}: devicectl's list of devices was cut off or junk."
            ) from None
    return [one for one in found if one.kind in ("iPhone", "iPad")]


def runner_workspace() -> Path:
    """The runner app's project comes only with coremltools' wheel for macOS."""
    return Path(str(files("coremltools")), "modelrunner", "ModelRunner.xcworkspace")


@dataclass(frozen=True)
class Phone:
    name: str
    identifier: str
    bundle: str

    def connect(self) -> None:
        """Send a harmless request, since any request opens the tunnel to the phone."""
        self._control("info", "details")

    def build_runner(self, udid: str, team: str, folder: Path) -> Path:
        key = [
            word
            for name, flag in _API_KEY.items()
            if name in os.environ
            for word in (flag, os.environ[name])
        ]
        try:
            _run(
                self.name,
                *("xcodebuild", "-workspace", runner_workspace(), "-scheme", "modelrunner"),
                *("-configuration", "Release", "-destination", f"platform=iOS,id={udid}"),
                *("-derivedDataPath", folder / "derived", f"SYMROOT={folder / 'built'}"),
                *("-allowProvisioningUpdates", "-allowProvisioningDeviceRegistration", *key),
                *("CODE_SIGN_STYLE=Automatic", f"DEVELOPMENT_TEAM={team}"),
                f"PRODUCT_BUNDLE_IDENTIFIER={self.bundle}",
                seconds=_BUILD_SECONDS,
            )
        except GlitchError as error:
            raise DeviceError(str(error)) from None
        if not (app := next((folder / "built").rglob("*.app"), None)):
            raise DeviceError(f"{self.name}: xcodebuild succeeded, but built no app.")
        return app

    def compile_model(self, package: Path) -> Path:
        _run(self.name, "xcrun", "coremlcompiler", "compile", package, package.parent)
        return package.with_suffix(".mlmodelc")

    def install(self, app: Path) -> None:
        self._control("install", "app", app)

    def uninstall(self) -> None:
        self._control("uninstall", "app", self.bundle)

    def relaunch(self) -> None:
        self._control("process", "launch", "--terminate-existing", self.bundle)

    def copy(self, direction: str, source: str | Path, destination: str | Path) -> None:
        self._control(
            *("copy", direction, "--source", source, "--destination", destination),
            *("--user", "mobile", "--domain-type", "appDataContainer"),
            *("--domain-identifier", self.bundle),
        )

    def _control(self, noun: str, verb: str, *rest: str | Path) -> None:
        _run(
            self.name,
            "xcrun",
            "devicectl",
            "device",
            noun,
            verb,
            "--device",
            self.identifier,
            *rest,
        )


def _run(asker: str, *command: str | Path, seconds: float = _COMMAND_SECONDS) -> None:
    tool = command[1] if command[0] == "xcrun" else command[0]
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=seconds,
        )
    except FileNotFoundError:
        raise DeviceError(f"{asker}: {command[0]} is missing; it takes a Mac with Xcode.") from None
    except subprocess.TimeoutExpired:
        raise GlitchError(f"{asker}: {tool} hung for {seconds:g} s.") from None
    if done.returncode:
        output = f"{done.stdout}\n{done.stderr}"
        errors = "\n".join(line for line in output.splitlines() if "error:" in line.lower())
        raise GlitchError(f"{asker}: {tool} failed{last_words(errors or output)}.")
