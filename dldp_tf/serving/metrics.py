"""The server's Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("dldp_requests", "Requests answered.", ["route", "status"], registry=registry)
        self.seconds = Histogram("dldp_request_seconds", "Time to answer.", ["route"], registry=registry)
        self.in_progress = Gauge("dldp_requests_in_progress", "Requests being answered.", registry=registry)
        self.batch_pictures = Histogram(
            "dldp_batch_pictures", "Pictures embedded together.", buckets=[2**n for n in range(9)], registry=registry
        )
        self.model_loads = Counter("dldp_model_loads", "Models taken into use.", registry=registry)
