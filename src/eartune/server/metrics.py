"""Counts for Prometheus. No label comes from a request's content."""

from collections.abc import Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from eartune.server.served import ServedModel

_SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self, models: Sequence[ServedModel]) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.open_requests = Gauge("eartune_open_requests", "Uploading, waiting or being answered.", registry=own)
        self.requests = Counter("eartune_requests", "499 is a client that left.", ["path", "status"], registry=own)
        self.latency = Histogram("eartune_request_seconds", "Of answers.", ["path"], buckets=_SECONDS, registry=own)
        self.audio_seconds = Counter("eartune_audio_seconds", "Audio that was accepted.", ["model"], registry=own)
        self.output_tokens = Counter("eartune_output_tokens", "Tokens that were written.", ["model"], registry=own)
        slots = Gauge("eartune_slots_in_use", "Pieces of audio that are being decoded.", ["model"], registry=own)
        for model in models:
            slots.labels(model.name).set_function(model.worker.slots_in_use)
