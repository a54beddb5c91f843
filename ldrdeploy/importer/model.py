"""The steps of import, in order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ldrdeploy.errors import ModelError
from ldrdeploy.graph import Graph, Node, ops
from ldrdeploy.importer import heads, passes, probing, pruning
from ldrdeploy.importer.adapting import adapt, corner_columns, normalized
from ldrdeploy.importer.draft import kind_of
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.importer.reading import count_weights, read_model
from ldrdeploy.importer.source import opset_of, prepare
from ldrdeploy.importer.summary import Summary
from ldrdeploy.importer.translate import translate


@dataclass(frozen=True)
class ImportedModel:
    graph: Graph
    """Float, pruned, taking uint8 RGB, and checked against the source model."""
    options: ModelOptions
    summary: Summary
    _network: Graph = field(repr=False)

    def adapted(self, options: ModelOptions) -> Graph:
        """`graph` under another normalisation, channel order or corner order."""
        return adapt(self._network, options)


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

    draft = translate(source)
    images = probing.probe_images(*source.image[1:])
    inputs = [normalized(image, source.image.channels, options) for image in images]
    probed = probing.run_source(source, inputs)
    passes.simplify(draft, passes.LOCAL)
    unpruned = _parameters(draft.ordered())

    parts = pruning.split_outputs(draft, probed)
    if layout := options.stated_heads():
        heads.check_stated(layout, parts)
    layout = layout or heads.recognise(parts)
    kept = pruning.prune(draft, parts, layout)
    class_heads = tuple(head.width for head in layout if head.role == "class")
    network = draft.finish(class_heads if "scores" in kept.expected else ())
    graph = adapt(network, options)

    expected = dict(kept.expected)
    if "corners" in expected:
        expected["corners"] = expected["corners"][:, corner_columns(options)]
    difference = probing.check_outputs(graph, images, expected, kept.presence_was_probability)
    kinds = Counter(kind_of(node.op) for node in graph.nodes if node.inputs)
    summary = Summary(
        producer="".join(filter(str.isprintable, producer[:80])),
        opset=opset,
        file_bytes=file_bytes,
        sha256=sha256,
        input_layout=source.layout,
        input_size=(source.image.width, source.image.height),
        kind="mask" if "mask" in expected else "corners",
        heads=list(map(str, layout)),
        source_nodes=source_nodes,
        nodes=kinds.total(),
        operators=dict(kinds.most_common()),
        parameters_before=stored_parameters,
        pruned_parameters=max(unpruned - _parameters(network.nodes), 0),
        parameters=_parameters(graph.nodes),
        multiply_adds=sum(node.multiply_adds for node in graph.nodes),
        largest_difference=difference,
        notes=notes + kept.notes,
    )
    return ImportedModel(graph, options, summary, network)


def _parameters(nodes: Iterable[Node]) -> int:
    layers = [node.op for node in nodes if isinstance(node.op, ops.Conv)]
    return sum(conv.weight.size + conv.bias.size for conv in layers)
