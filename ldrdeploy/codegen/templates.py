"""Filling in the source files that go into artifacts."""

from pathlib import Path

import jinja2

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.data.resize import DISTANCE_BITS, FILTER_BITS, FILTERS, check_method
from ldrdeploy.graph import Graph

ENVIRONMENT = jinja2.Environment(
    undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
)


def render(template: str, path: Path, graph: Graph, packaging: Packaging, **facts: object) -> None:
    """Write `path` from a template below targets/."""
    text = fill((TARGET_SOURCES / template).read_text("utf-8"), graph, packaging, **facts)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def fill(template: str, graph: Graph, packaging: Packaging, **facts: object) -> str:
    """Fill in a template's text, which sees the model's facts and `facts`."""
    return ENVIRONMENT.from_string(template).render(
        **vars(packaging),
        prefix=packaging.name.lower(),
        width=graph.input.shape.width,
        height=graph.input.shape.height,
        class_heads=list(graph.class_heads),
        mask=graph[graph.outputs["mask"]].shape if "mask" in graph.outputs else None,
        **facts,
    )


def resize_facts(method: str) -> dict[str, object]:
    """What the templates of frame entry points need to know of a resize method."""
    check_method(method)
    return {
        "resize": method,
        "filter": FILTERS.get(method),
        "filter_bits": FILTER_BITS,
        "distance_bits": DISTANCE_BITS,
    }
