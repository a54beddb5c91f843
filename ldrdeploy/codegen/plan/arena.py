"""Places the kernels' results in one block of memory, reusing what is no longer needed."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ldrdeploy.codegen.abi import ALIGNMENT
from ldrdeploy.codegen.layout import Layout, round_up
from ldrdeploy.codegen.plan.fusion import FusedKernel
from ldrdeploy.codegen.tir import Index
from ldrdeploy.graph import Graph


@dataclass(frozen=True)
class Place:
    offset: int
    layout: Layout


@dataclass(frozen=True)
class Arena:
    places: dict[str, Place]
    bytes: int


def plan_arena(graph: Graph, fused_kernels: Sequence[FusedKernel]) -> Arena:
    """Place the buffers, largest first, each at the lowest offset that is free for its lifetime."""
    inside = _buffers(graph, fused_kernels)
    uses: dict[str, list[int]] = {}
    for time, fused in enumerate(fused_kernels):
        for name in (*fused.reads, fused.result.name):
            uses.setdefault(inside[name][0], []).append(time)
    for name in graph.outputs.values():
        uses[inside[name][0]].append(len(fused_kernels))

    sizes = {name: round_up(inside[name][1].layout.bytes, ALIGNMENT) for name in uses}
    offsets: dict[str, int] = {}
    for name in sorted(uses, key=lambda name: -sizes[name]):
        offset = ALIGNMENT  # Vector loads may start a few bytes early.
        for other in sorted(offsets, key=offsets.__getitem__):
            alive = uses[other][0] <= uses[name][-1] and uses[name][0] <= uses[other][-1]
            if alive and offsets[other] < offset + sizes[name]:
                offset = max(offset, offsets[other] + sizes[other])
        offsets[name] = offset

    places = {
        name: replace(place, offset=offsets[buffer] + place.offset)
        for name, (buffer, place) in inside.items()
    }
    return Arena(places, max(offsets[name] + sizes[name] for name in offsets))


def _buffers(graph: Graph, fused_kernels: Sequence[FusedKernel]) -> dict[str, tuple[str, Place]]:
    """Each result's buffer and its place in it. The parts of a concatenation share one buffer."""
    inside: dict[str, tuple[str, Place]] = {}
    for fused in reversed(fused_kernels):
        name = fused.result.name
        buffer, whole = inside.setdefault(name, (name, Place(0, Layout.of(fused.result))))
        offset = whole.offset
        for part in map(graph.__getitem__, fused.result.inputs if fused.joins else ()):
            inside[part.name] = buffer, Place(offset, replace(whole.layout, shape=part.shape))
            offset += whole.layout.channel(Index(part.shape.channels)).constant
    return inside
