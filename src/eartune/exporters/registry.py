"""Export formats by name."""

from eartune.exporters.adapter import AdapterExporter
from eartune.exporters.exporter import Exporter
from eartune.exporters.gguf import GgufExporter
from eartune.exporters.nemo import NemoExporter
from eartune.exporters.transformers import TransformersExporter
from eartune.exporters.vllm import VllmExporter

EXPORTERS: dict[str, Exporter] = {
    each.name: each
    for each in (AdapterExporter(), TransformersExporter(), NemoExporter(), GgufExporter(), VllmExporter())
}
