"""A model in the runner app. coremltools writes and reads the messages, and we carry them."""

import asyncio
import time
import uuid
from collections.abc import Coroutine
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.outputs import Outputs, Shapes
from ldrdeploy.core.tasks import pause
from ldrdeploy.devices import protocol
from ldrdeploy.devices.contract import GlitchError
from ldrdeploy.devices.ios.xcode import Phone
from ldrdeploy.targets.ios.coreml import coremltools

# isort: split
from coremltools.models.ml_program.experimental import remote_device

_POLL_SECONDS = 0.1


class PhoneSession:
    engine = "Core ML"

    def __init__(self, phone: Phone, mail: Path, model: Path, units: str, outputs: Shapes) -> None:
        self._phone, self._shapes, self.instruction_set = phone, outputs, units
        courier = _Courier(phone, mail)
        self._model = remote_device._RemoteMLModelService(
            courier, model, coremltools.ComputeUnit[units]
        )
        self._complete(self._model.load())
        self.load_time = self._model.load_duration_in_nano_seconds

    def infer(self, rgb: NDArray[np.uint8]) -> tuple[Outputs, int]:
        self._inputs = {"image": np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)}
        return self._complete(self._predict())

    def time(self, count: int, period: int = 0) -> list[int]:
        return [self._complete(self._predict())[1] for _ in range(count)]

    def profile(self, count: int) -> list[tuple[str, list[int]]]:
        """There is no profile, because Core ML only estimates the cost of its operations."""
        return []

    def peak_memory(self) -> None:
        return None

    async def _predict(self) -> tuple[Outputs, int]:
        found = await self._model.predict(self._inputs)
        outputs = {
            name: found[name].astype(np.float32).reshape(shape)
            for name, shape in self._shapes.items()
        }
        return outputs, int(self._model.last_predict_duration_in_nano_seconds)

    def _complete(self, call: Coroutine[Any, Any, Any]) -> Any:
        try:
            return asyncio.run(call)
        except (ValueError, TypeError, KeyError) as error:
            cause = f"the runner app's answer on {self.instruction_set} was cut off or junk"
            raise GlitchError(f"{self._phone.name}: {cause} ({error}).") from None


class _Courier(remote_device._RemoteService):
    """Carries messages. Unlike coremltools' own, it times out, is silent and stores no frame."""

    def __init__(self, phone: Phone, mail: Path) -> None:
        self._phone, self.working_directory = phone, mail
        self._socket = remote_device._DeviceCtlSocket(
            SimpleNamespace(session=self), "Documents/modelrunnerd"
        )

    async def call_method(self, name: str, params: Any, resource: Path | None = None) -> Any:
        request = remote_device._JSONRPCRequest(str(uuid.uuid4()), name, params)
        try:
            self._socket.send(request, resource)
        finally:
            if resource and name.endswith("Prediction"):
                resource.unlink()
        # The first load compiles the model for the Neural Engine.
        deadline = time.monotonic() + protocol.PATIENCE_SECONDS * (
            4 if name.endswith("Load") else 1
        )
        while True:
            pause(0)
            try:
                response = self._socket.receive(request.id)
                break
            except GlitchError as error:
                if time.monotonic() > deadline:
                    cause = "The runner app hung or died, or the phone was locked or unplugged."
                    raise GlitchError(f"{error} {cause}") from None
                pause(_POLL_SECONDS)
        if response.error:
            units = params["computeUnits"]
            raise DeviceError(
                f"{self._phone.name}: Core ML failed on {units}: {response.error.message}"
            )
        return response.result, response.resource

    def send_file_to_app(self, source_path: Path, destination: str) -> None:
        self._phone.copy("to", source_path, destination)

    def receive_file_from_app(self, destination_path: Path, source: str) -> Path:
        self._phone.copy("from", source, destination_path)
        return destination_path
