"""Imports a model: read, translate, simplify, recognise the heads, prune, and check the result."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.importer import heads, passes, probing, pruning, units
from ldrdeploy.importer.adapting import adapt, adapted_values, normalized, redraft, with_decoder
from ldrdeploy.importer.draft import kind_of
from ldrdeploy.importer.heatmaps import Kind
from ldrdeploy.importer.options import Head, ModelOptions
from ldrdeploy.importer.parts import Part
from ldrdeploy.importer.reading import count_weights, read_model
from ldrdeploy.importer.source_model import opset_of, prepare
from ldrdeploy.importer.summary import Summary
from ldrdeploy.importer.translate import translate

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Network:
    """The model without its preprocessing, both before (`whole`) and after pruning."""

    whole: Graph
    parts: list[Part]
    layout: list[Head]
    pruned: Graph
    heatmaps: Kind | None

    @classmethod
    def of(
        cls, whole: Graph, parts: list[Part], layout: list[Head]
    ) -> tuple["_Network", pruning.Kept]:
        heads.check_stated(layout, parts)
        draft = redraft(whole)
        kept = pruning.prune(draft, parts, layout)
        return cls(whole, parts, layout, draft.finish(kept.class_heads), kept.heatmaps), kept

    def decoded(self, graph: Graph) -> Graph:
        return with_decoder(graph, self.heatmaps) if self.heatmaps else graph


@dataclass(frozen=True)
class ImportedModel:
    graph: Graph
    """Float, pruned, taking uint8 RGB, and checked against the source model."""
    options: ModelOptions
    """The user's options. For a model that outputs coordinates, `corner_units` is filled in."""
    summary: Summary
    undecoded: Graph = field(repr=False)
    """`graph` without the heatmap decoder. For a model without heatmaps, this equals `graph`."""
    _network: _Network = field(repr=False)

    def adapted(self, options: ModelOptions) -> Graph:
        """Rebuild `graph` with other options, without importing again. `size` cannot change.

        If the options state no heads or no corner units, those of `graph` are used.
        """
        network, layout = self._network, options.stated_heads()
        if layout and layout != network.layout:
            network, _ = _Network.of(network.whole, network.parts, layout)
        options = replace(options, corner_units=options.corner_units or self.options.corner_units)
        return network.decoded(adapt(network.pruned, options))

    @property
    def has_corner_units(self) -> bool:
        """Whether the model gives its corners as numbers, so that `corner_units` applies."""
        return "corners" in self.undecoded.outputs

    def other_masks(self) -> list[str]:
        """For a mask model, each `heads` that takes another of its channels for the mask."""
        layouts = heads.other_masks(self._network.parts, self._network.layout)
        return [",".join(map(str, layout)) for layout in layouts]


def import_model(path: Path | str, options: ModelOptions | None = None) -> ImportedModel:
    """Read, simplify and prune an ONNX model. A `ModelError` says why one cannot be used."""
    try:
        return _import(Path(path), options or ModelOptions())
    except ModelError as error:
        raise ModelError(f"{path}: {error}") from error
    except OSError as error:
        raise ModelError(f"{error.filename or path}: {error.strerror}.") from error


def _import(path: Path, options: ModelOptions) -> ImportedModel:
    model, file_bytes, sha256 = read_model(path)
    opset, source_nodes = opset_of(model), len(model.graph.node)
    stored_parameters = count_weights(model.graph)
    producer = (
        f"{model.producer_name} {model.producer_version.partition(' ')[0]}".strip()
        or "unknown exporter"
    )
    source, notes = prepare(model, options.size), []
    if source.takes_bytes:
        options = replace(options, normalize="raw", mean=None, std=None)
        notes.append("The model takes uint8, so it is given plain pixels.")
    if source.image.channels == 1:
        notes.append("The model takes one channel, so it is given the image's BT.601 luma.")

    logger.debug("Read %s: %d nodes, opset %d, %s input", path, source_nodes, opset, source.layout)
    draft = translate(source)
    images = probing.probe_images(*source.image[1:])
    inputs = [normalized(image, source.image.channels, options) for image in images]
    probed = probing.run_source(source, inputs)
    passes.simplify(draft, passes.LOCAL)
    unpruned = _parameters(draft.ordered())

    parts = pruning.split_outputs(draft, probed)
    if not (layout := options.stated_heads()):
        layout = heads.recognise(parts)
        notes += heads.remarks(parts, layout)
    origin = "Stated" if options.heads else "Recognised"
    logger.debug("%s heads: %s", origin, ",".join(map(str, layout)))
    network, kept = _Network.of(draft.finish(), parts, layout)
    notes += kept.notes
    size = source.image.width, source.image.height
    if corners := kept.expected.get("corners"):
        pages = corners.values[: len(probing.PAGES)]
        settled, remarks = units.settle_units(pages, size, options.corner_units)
        options, notes = replace(options, corner_units=settled), notes + remarks
        logger.debug("Corner units: %s", settled)
    elif options.corner_units not in (None, "fraction"):
        notes.append("--corner-units is ignored, since the model gives maps and not coordinates.")

    undecoded = adapt(network.pruned, options)
    expected = {
        public: wanted._replace(values=adapted_values(public, wanted.values, options, size))
        for public, wanted in kept.expected.items()
    }
    difference = probing.check_outputs(undecoded, images, expected)
    graph = network.decoded(undecoded)
    kinds = Counter(kind_of(node.op) for node in graph.nodes if node.inputs)
    summary = Summary(
        producer="".join(filter(str.isprintable, producer[:80])),
        opset=opset,
        file_bytes=file_bytes,
        sha256=sha256,
        input_layout=source.layout,
        input_size=size,
        kind="mask" if "mask" in expected else "corners",
        heads=list(map(str, layout)),
        source_nodes=source_nodes,
        nodes=kinds.total(),
        operators=dict(kinds.most_common()),
        parameters_before=stored_parameters,
        pruned_parameters=max(unpruned - _parameters(network.pruned.nodes), 0),
        parameters=_parameters(graph.nodes),
        multiply_adds=sum(node.multiply_adds for node in graph.nodes),
        largest_difference=difference,
        notes=notes,
    )
    return ImportedModel(graph, options, summary, undecoded, network)


def _parameters(nodes: Iterable[Node]) -> int:
    layers = [node.op for node in nodes if isinstance(node.op, ops.Conv)]
    return sum(conv.weight.size + conv.bias.size for conv in layers)
