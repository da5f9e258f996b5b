"""The Prometheus metrics. No label takes its value from a request, so their number is bounded."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """The metrics of one server."""

    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        own: dict = {"namespace": "detext", "registry": self.registry}
        self.requests = Counter("requests", "Requests to score.", ["route", "status"], **own)
        self.seconds = Histogram("request_seconds", "Time to a 200.", ["route"], buckets=_SECONDS, **own)
        self.documents = Counter("documents", "Documents and examples that were scored.", **own)
        self.unknown_keys = Counter("unknown_keys", "Documents whose keys were not found.", **own)
        self.catalogue = Gauge("catalogue_documents", "Documents in the catalogue.", **own)
        self.batches = Histogram(
            "batch_requests", "Requests in a batch.", buckets=(1, 2, 4, 8, 16, 32), **own
        )
        self.queued = Gauge("queued_requests", "Requests that wait or are being scored.", **own)
        self.held_bytes = Gauge("held_body_bytes", "Bytes of the bodies in memory.", **own)
        self.loads = Counter("model_loads", "Models that were loaded.", **own)
        self.failed_loads = Counter("model_load_failures", "Attempts to load a new model that failed.", **own)
        self.stale = Gauge("model_stale", "1 while a new model cannot be loaded.", **own)
        self.model = Info("model", "The model that is being served.", **own)
