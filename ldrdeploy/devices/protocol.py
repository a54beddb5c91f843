"""The conversation with a runner, over its standard streams, in little-endian numbers.

    request   operation, seconds of patience, count, period in ns (u32 each), payload
    reply     "LDR1", length, Adler-32 (u32 each), payload

    operation  request's payload                          reply's payload
    OPEN       frame bytes, two output sizes, threads     load time (u64), ISA name (64 bytes)
               (u32 each), mask of cores (128 bytes)
    INFER      a frame                                    time (u64), outputs (f32)
    TIME                                                  count times (u64)
    PROFILE                                               per layer: name (64 bytes), count times
    MEMORY                                                bytes (u64)
    LOCK                                                  whether the lock is held (u64)

Frames travel this way alone, so that none is ever stored on a device.
"""

import math
import signal
import struct
import time
import zlib
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.outputs import Outputs, Shapes
from ldrdeploy.devices.channel import Channel
from ldrdeploy.devices.contract import GlitchError
from ldrdeploy.records.devices import Placement

Operation = IntEnum("Operation", "OPEN INFER TIME PROFILE MEMORY LOCK")
PATIENCE_SECONDS = 30
"""How long one request may take, on top of ten times the expected time of its runs."""

_MAGIC, _HEADER = b"LDR1", struct.Struct("<4sII")
_NAME_BYTES = 64
_GREETING_BYTES = 1 << 16
"""How much a login script may print before the first reply."""


class Conversation:
    def __init__(self, channel: Channel, device: str, role: str) -> None:
        self.channel, self.device, self.role = channel, device, role
        self.doing = "starting"
        self._received = bytearray()
        self._greeted = False

    def ask(
        self,
        operation: Operation,
        reply_bytes: int | None,
        payload: bytes = b"",
        count: int = 0,
        period: int = 0,
        seconds: float = 0,
    ) -> bytes:
        patience = PATIENCE_SECONDS + int(10 * seconds)
        # The runner's own timer comes first, and so ends it even on a device out of reach.
        deadline = time.monotonic() + 1.2 * patience
        try:
            self.channel.write(
                struct.pack("<4I", operation, patience, count, period) + payload, deadline
            )
            self._skip_greeting(deadline)
            magic, length, checksum = _HEADER.unpack(self._take(_HEADER.size, deadline))
            if magic != _MAGIC or reply_bytes not in (None, length):
                raise self.junk()
            reply = self._take(length, deadline)
        except TimeoutError:
            raise self._hang() from None
        if zlib.adler32(reply) != checksum:
            raise self.junk()
        return reply

    def junk(self) -> GlitchError:
        return GlitchError(f"{self.device}: the runner sent junk while {self.doing}.")

    def _hang(self) -> GlitchError:
        return GlitchError(f"{self.device}: the runner hung while {self.doing}, and was stopped.")

    def _skip_greeting(self, deadline: float) -> None:
        while not self._greeted and _MAGIC not in self._received:
            if len(self._received) > _GREETING_BYTES:
                raise self.junk()
            self._fill(deadline)
        if not self._greeted:
            del self._received[: self._received.index(_MAGIC)]
            self._greeted = True

    def _take(self, count: int, deadline: float) -> bytes:
        while len(self._received) < count:
            self._fill(deadline)
        taken = bytes(self._received[:count])
        del self._received[:count]
        return taken

    def _fill(self, deadline: float) -> None:
        if not (data := self.channel.read(deadline)):
            raise self._death()
        self._received += data

    def _death(self) -> DeviceError:
        status, errors = self.channel.outcome()
        said = last_words(errors)
        if status is None:
            return GlitchError(f"{self.device}: the connection was lost while {self.doing}{said}.")
        if status == 0:
            if self._received and not self._greeted:
                return self.junk()
            cause = f"the runner's output was cut off while {self.doing}, though it exited with 0"
            return GlitchError(f"{self.device}: {cause}.")
        if status == 128 + signal.SIGALRM:
            return self._hang()
        if status == 128 + signal.SIGILL:
            return DeviceError(
                f"{self.device}: the runner died of SIGILL while {self.doing}: the CPU lists "
                "instructions that it does not execute, so an app would crash here too. "
                "`bench --instruction-set` shows which sets work."
            )
        if status - 128 in list(signal.Signals):
            name = signal.Signals(status - 128).name
            return GlitchError(f"{self.device}: the runner died of {name} while {self.doing}.")
        return DeviceError(f"{self.device}: the runner failed while {self.doing}{said}.")


class RunnerSession:
    def __init__(
        self,
        conversation: Conversation,
        engine: str,
        size: tuple[int, int],
        outputs: Shapes,
        placement: Placement,
    ) -> None:
        self.engine, self._conversation, self._shapes = engine, conversation, outputs
        self._frame_shape = (size[1], size[0], 3)
        self._floats = [math.prod(shape) for shape in outputs.values()]
        self._seconds_a_run = 0.0
        numbers = (math.prod(self._frame_shape), *[*self._floats, 0][:2], placement.threads)
        cores = sum(1 << cpu for cpu in placement.cpus).to_bytes(128, "little")
        conversation.doing = f"loading the {conversation.role}"
        reply = conversation.ask(
            Operation.OPEN, 8 + _NAME_BYTES, struct.pack("<4I", *numbers) + cores
        )
        self.load_time, self.instruction_set = _numbers(reply[:8])[0], _name(reply[8:])
        conversation.doing = f"running the {conversation.role} ({self.instruction_set})"

    def infer(self, rgb: NDArray[np.uint8]) -> tuple[Outputs, int]:
        frame = rgb.reshape(self._frame_shape).tobytes()
        reply = self._conversation.ask(Operation.INFER, 8 + 4 * sum(self._floats), frame)
        took = _numbers(reply[:8])[0]
        self._seconds_a_run = took / 1e9
        parts = np.split(np.frombuffer(reply[8:], "<f4"), self._floats[:1])
        shaped = zip(self._shapes.items(), parts, strict=False)
        return {name: part.reshape(shape) for (name, shape), part in shaped}, took

    def time(self, count: int, period: int = 0) -> list[int]:
        seconds = count * max(self._seconds_a_run, period / 1e9)
        times = _numbers(
            self._conversation.ask(Operation.TIME, 8 * count, b"", count, period, seconds)
        )
        self._seconds_a_run = max(times) / 1e9
        return times

    def profile(self, count: int) -> list[tuple[str, list[int]]]:
        seconds = count * self._seconds_a_run
        reply = self._conversation.ask(Operation.PROFILE, None, count=count, seconds=seconds)
        step = _NAME_BYTES + 8 * count
        rows = (reply[start : start + step] for start in range(0, len(reply), step))
        return [(_name(row[:_NAME_BYTES]), _numbers(row[_NAME_BYTES:])) for row in rows]

    def peak_memory(self) -> int:
        return _numbers(self._conversation.ask(Operation.MEMORY, 8))[0]


def last_words(errors: str) -> str:
    """The last two lines of a process's standard error, as a clause to end a message with."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    return f": {' '.join(lines[-2:]).rstrip('.')[-400:]}" if lines else ""


def _numbers(data: bytes) -> list[int]:
    return np.frombuffer(data, "<u8").tolist()


def _name(data: bytes) -> str:
    return data.partition(b"\0")[0].decode(errors="replace")
