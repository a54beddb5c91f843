"""An iPhone or iPad on a Mac, through the runner app that comes with coremltools."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ldrdeploy.core.errors import DeviceError, InputError
from ldrdeploy.devices.contract import Access, Device, GlitchError, Session
from ldrdeploy.devices.ios import xcode
from ldrdeploy.records.devices import DeviceInfo, Placement
from ldrdeploy.targets import ios
from ldrdeploy.targets.contract import Artifact
from ldrdeploy.targets.ios.profiles import VARIANTS, choose, device_profiles

_OLDEST_IOS = 17


class IosDevice(Device):
    systems = ("ios",)
    can_pace = False
    burst_seconds = 0

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        if not re.fullmatch(r"\w[\w-]*", self.address):
            raise InputError(f"{name!r} names no UDID; `ldrdeploy devices` lists them.")
        self._phone = xcode.Phone(name, self.address, f"org.ldrdeploy.runner.{access.team_id}")
        self._compiled: dict[tuple[Path, str], Path] = {}
        self._sessions = 0

    def check(self) -> None:
        if not re.fullmatch(r"[A-Z0-9]{10}", self.access.team_id or ""):
            raise InputError(
                f"{self.name} needs --team-id: the ten capitals and digits of the Apple team "
                "that signs the runner app."
            )

    def describe(self) -> None:
        found = self._find()
        if found.pairing == "unpaired":
            raise DeviceError(f"{self.name}: it is unauthorised; unlock it and trust this Mac.")
        if found.tunnel == "unavailable":
            raise GlitchError(f"{self.name}: it is offline, or was unplugged.")
        self._product, self._major = found.product, int(found.version.partition(".")[0] or 0)
        if self._major < _OLDEST_IOS:
            raise DeviceError(
                f"{self.name}: it has iOS {found.version}; the runner needs {_OLDEST_IOS}."
            )
        if found.developer_mode == "disabled":
            raise DeviceError(
                f"{self.name}: Developer Mode is off; see Privacy & Security in Settings."
            )
        if found.tunnel != "connected":
            self._phone.connect()
        chips = (one.chip for one in device_profiles() if found.model in one.phones)
        self.info = DeviceInfo(
            model=found.model,
            soc=next((f"Apple {chip}" for chip in chips), f"that of {found.product}"),
            os=f"iOS {found.version} ({found.build})",
            abi="aarch64",
        )

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.describe()
        udid = self._find().udid
        with self.locked_on_host(udid), tempfile.TemporaryDirectory(prefix="ldrdeploy-") as folder:
            self._folder, self._compiled = Path(folder), {}
            # The app keeps every frame that it is sent, so also those of a job that was cut off.
            with suppress(DeviceError):
                self._phone.uninstall()
            app = self._phone.build_runner(udid, str(self.access.team_id), self._folder)
            self._phone.install(app)
            self.notes += [
                "a twin of the package that takes a tensor ran in its place, since the runner app "
                "takes no images",
                "runs were sent one at a time, compared releases shared one process, and neither "
                "heat nor battery could be read",
            ]
            try:
                yield
            finally:
                try:
                    self._phone.uninstall()
                except DeviceError:
                    left = "the runner app could not be removed, and keeps the frames that it was "
                    self.notes.append(f"{left}sent until it is deleted or the next job runs")

    def placements(self, artifact: Artifact) -> list[Placement]:
        found = super().placements(artifact)
        return found if found and VARIANTS[artifact.variant].needs_ios <= self._major else []

    def picks(self, artifact: Artifact) -> bool:
        return artifact.variant == choose(self._product, self._major, artifact.packaging.min_ios)

    @contextmanager
    def start(self, artifact: Artifact, placement: Placement) -> Iterator[Session]:
        from ldrdeploy.devices.ios.session import PhoneSession
        from ldrdeploy.targets.ios.mlpackage import write_tensor_twin

        key = (artifact.folder, artifact.variant)
        if key not in self._compiled:
            package = ios.package_path(artifact.folder, artifact.packaging, artifact.variant)
            twin = write_tensor_twin(package, self._folder / f"{len(self._compiled)}.mlpackage")
            self._compiled[key] = self._phone.compile_model(twin)
        if not self._sessions:
            self._phone.relaunch()
        self._sessions += 1
        try:
            with tempfile.TemporaryDirectory(dir=self._folder) as mail:
                model = self._compiled[key]
                yield PhoneSession(self._phone, Path(mail), model, placement.name, artifact.outputs)
        finally:
            self._sessions -= 1

    def _find(self) -> xcode.Listing:
        for found in xcode.list_phones(self.name):
            if self.address.upper() in (found.udid.upper(), found.identifier.upper()):
                return found
        raise GlitchError(f"{self.name}: it is not connected; see `ldrdeploy devices`.")
