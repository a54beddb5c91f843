import pytest

from ldrdeploy.codegen.plan import fuse_nodes, plan_arena
from ldrdeploy.graph import Graph, ops
from tests.codegen import cases
from tests.codegen.sketch import Sketch


def test_a_mobilenet_stores_only_its_narrow_tensors():
    sketch = Sketch(0)
    stem = sketch.conv(sketch.image, 16, (3, 3), (2, 2))
    first = sketch.conv(sketch.conv(stem, 16, (3, 3), groups=16), 8)
    wide = sketch.conv(sketch.conv(first, 48), 48, (3, 3), groups=48, pads=(1, 1, 1, 1))
    second = sketch.conv(wide, 8, residual=first)
    features = sketch.conv(second, 64, quantized=False)
    mean = sketch.add(ops.Reduce("mean", (1, 2)), [features], (64, 1, 1))
    head = sketch.conv(mean, 8, integer=False, quantized=False)

    steps = fuse_nodes(Graph(tuple(sketch.nodes), {"corners": head.name}))

    assert [step.result for step in steps] == [first, second, mean, head]
    assert [len(step.nodes) for step in steps] == [3, 3, 2, 1]


def test_a_concatenation_is_written_in_place():
    sketch = Sketch(0)
    result = cases.joined(sketch)
    steps = fuse_nodes(Graph(tuple(sketch.nodes), {"corners": result.name}))
    assert [type(step.result.op) for step in steps if step.joins] == [ops.Concat]


@pytest.mark.parametrize("seed", range(10))
def test_the_arena_reuses_memory_but_never_what_is_still_needed(seed):
    sketch = Sketch(seed)
    for case in (*cases.FLOAT, cases.inverted_residual, cases.dense):
        if case is not cases.softmax:
            sketch.check(case.__name__, case(sketch))
    graph = sketch.graph().without_unused()
    steps = [step for step in fuse_nodes(graph) if not step.joins]
    arena = plan_arena(graph, fuse_nodes(graph))
    parts = set(graph[graph.outputs["scores"]].inputs)

    def extent(name):
        place = arena.places[name]
        return range(place.offset, place.offset + place.layout.bytes)

    written = []
    for time, step in enumerate(steps):
        new = extent(step.result.name)
        needed = {name for later in steps[time:] for name in later.reads}
        for old in map(extent, needed.intersection(written) - parts):
            assert old.stop <= new.start or new.stop <= old.start
        assert new.start > 0 and (new.stop <= arena.bytes or step.result.name in parts)
        written.append(step.result.name)
    assert arena.bytes < sum(len(extent(name)) for name in written)
