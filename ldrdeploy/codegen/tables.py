"""The constants of one step, packed once and shared by all instruction sets of an ABI."""

from collections.abc import Callable, Hashable
from typing import Any

from numpy.typing import NDArray

from ldrdeploy.codegen.abi import ALIGNMENT
from ldrdeploy.codegen.layout import round_up


class Tables:
    def __init__(self) -> None:
        self.data = bytearray()
        self._offsets: dict[Hashable, int] = {}

    def offset(self, key: Hashable, pack: Callable[[], NDArray[Any]]) -> int:
        """Where the table called `key` is; `pack` makes it the first time."""
        if key not in self._offsets:
            self._offsets[key] = len(self.data)
            table = pack().tobytes()
            self.data += table.ljust(round_up(len(table), ALIGNMENT), b"\0")
        return self._offsets[key]
