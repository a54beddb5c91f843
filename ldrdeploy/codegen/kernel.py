"""The state of one kernel while its code is being written. Its C signature is

    void kernel(const uint8_t *tables, uint8_t *workspace, const uint8_t *image,
                int32_t scratch, int32_t begin, int32_t end);

`scratch` is the offset of the caller's own part of the workspace. Each thread does the
work from `begin` to `end`, which are fractions of `WHOLE`. The offsets of tensors are read from
the tables, so that kernels of the same shape share their code.
"""

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.abi import ALIGNMENT
from ldrdeploy.codegen.isa import Architecture, InstructionSet
from ldrdeploy.codegen.layout import Tensor, round_up
from ldrdeploy.codegen.plan import Place
from ldrdeploy.codegen.tir import Builder, Index, Pointer
from ldrdeploy.graph import Graph

WHOLE = 2**16


class Tables:
    """The constants of one fused kernel, packed once for all instruction sets of an ABI."""

    def __init__(self) -> None:
        self.data = bytearray()
        self._offsets: dict[Hashable, int] = {}

    def offset(self, key: Hashable, pack: Callable[[], NDArray[Any]]) -> int:
        """The offset of the table called `key`. The first request calls `pack` to make it."""
        if key not in self._offsets:
            self._offsets[key] = len(self.data)
            table = pack().tobytes()
            self.data += table.ljust(round_up(len(table), ALIGNMENT), b"\0")
        return self._offsets[key]


class KernelWriter:
    def __init__(
        self,
        graph: Graph,
        places: Mapping[str, Place],
        tables: Tables,
        architecture: Architecture,
        isa: InstructionSet,
    ) -> None:
        self.graph, self.architecture, self.isa = graph, architecture, isa
        self.builder = builder = Builder(architecture.index_type)
        self._tables, self._tables_start = tables, builder.pointer_parameter("tables")
        workspace = builder.pointer_parameter("workspace", writable=True)
        self.image = builder.pointer_parameter("image")
        self._scratch = workspace + builder.integer_parameter("scratch")
        self._share = builder.integer_parameter("begin"), builder.integer_parameter("end")
        self.scratch_bytes = 0

        offsets = [place.offset for place in places.values()]
        table = self.table("offsets", lambda: np.array(offsets, np.int32))
        self.tensors = {
            name: Tensor(workspace + Index.of((table + 4 * number).load("int32")), place.layout)
            for number, (name, place) in enumerate(places.items())
        }

    def table(self, key: Hashable, pack: Callable[[], NDArray[Any]]) -> Pointer:
        return self._tables_start + self._tables.offset(key, pack)

    def allocate(self, size: int) -> Pointer:
        """Reserve scratch memory, which belongs to this thread until the kernel returns."""
        start = self._scratch + self.scratch_bytes
        self.scratch_bytes += round_up(size, ALIGNMENT)
        return start

    def share(self, count: int) -> tuple[Index, Index]:
        """The range of the `count` pieces of work that this thread does."""
        begin, end = ((fraction * count + WHOLE // 2) // WHOLE for fraction in self._share)
        return begin, end

    def shared_loop(self, count: int) -> Iterator[Index]:
        """A loop over this call's share of `range(count)`."""
        for number in self.builder.loop(*self.share(count)):
            counter = replace(number.value(self.builder), bounds=(0, count - 1))
            yield Index.of(counter) if count > 1 else Index()
