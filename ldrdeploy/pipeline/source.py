"""The user's model, imported, and the manifest that begins with it."""

from dataclasses import dataclass
from pathlib import Path

from pydantic_core import to_jsonable_python

from ldrdeploy import quantize
from ldrdeploy.graph import Graph
from ldrdeploy.importer import ImportedModel, import_model
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.records.manifest import Manifest, ModelRecord, Stage


@dataclass(frozen=True)
class Source:
    imported: ImportedModel
    manifest: Manifest

    @property
    def graph(self) -> Graph:
        return self.imported.graph


def read_source(path: Path | str, settings: Settings, stage: Stage) -> Source:
    imported = import_model(Path(path), settings.model_options)
    graph, summary = imported.graph, imported.summary
    if settings.precision != "auto":
        quantize.forced_float_layers(graph, settings.precision)
    model = ModelRecord(
        name=Path(path).name,
        sha256=summary.sha256,
        kind=summary.kind,
        size=(graph.input.shape.width, graph.input.shape.height),
        class_heads=graph.class_heads,
        options=to_jsonable_python(imported.options),
        facts=dict(summary.rows()),
    )
    return Source(imported, settings.manifest(model, stage))
