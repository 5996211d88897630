"""The OpenTelemetry Collector's receiver, and the spans that it got."""

import json
from dataclasses import dataclass
from typing import Any

from harness import Processes, free_port, wait_for

PROTOCOLS = ["http/protobuf", "grpc"]
KINDS = ["unspecified", "internal", "server", "client", "producer", "consumer"]
STATUS_ERROR = 2


@dataclass
class Span:
    trace: str
    id: str
    parent: str
    state: str
    name: str
    kind: str
    start: int
    end: int
    is_error: bool
    attributes: dict[str, Any]
    resource: dict[str, Any]

    @property
    def service(self) -> str:
        return str(self.resource["service.name"])


def attributes_of(holder: Any) -> dict[str, Any]:
    return {
        attribute["key"]: int(value) if kind == "intValue" else value
        for attribute in holder.get("attributes", [])
        for kind, value in attribute["value"].items()
    }


class Collector:
    """It receives by each protocol that it is given a port for: by default both."""

    def __init__(
        self, processes: Processes, ports: dict[str, int] | None = None, tls: dict[str, str] | None = None
    ) -> None:
        ports = ports or {protocol: free_port() for protocol in PROTOCOLS}
        self.urls = {name: f"{'https' if tls else 'http'}://127.0.0.1:{port}" for name, port in ports.items()}
        shared = {"include_metadata": True} | ({"tls": tls} if tls else {})
        protocols = {
            name.partition("/")[0]: {"endpoint": f"127.0.0.1:{port}", **shared}
            for name, port in ports.items()
        }
        self.process = processes.start("otlp-collector", json.dumps({"protocols": protocols}))
        self.process.wait_for_output("receiving")

    def exports(self) -> list[Any]:
        # The last line may be half written.
        lines = self.process.log.read_text().split("\n")[:-1]
        return [json.loads(line) for line in lines if line.startswith("{")]

    def spans(self) -> list[Span]:
        found = [
            Span(
                trace=span["traceId"],
                id=span["spanId"],
                parent=span.get("parentSpanId", ""),
                state=span.get("traceState", ""),
                name=span["name"],
                kind=KINDS[span["kind"]],
                start=int(span["startTimeUnixNano"]),
                end=int(span["endTimeUnixNano"]),
                is_error=span.get("status", {}).get("code") == STATUS_ERROR,
                attributes=attributes_of(span),
                resource=attributes_of(source["resource"]),
            )
            for export in self.exports()
            for source in export["body"]["resourceSpans"]
            for scope in source["scopeSpans"]
            for span in scope["spans"]
        ]
        return sorted(found, key=lambda span: span.start)

    def trace(self, trace: str, count: int) -> list[Span]:
        """Waits for so many spans of a trace, and gives them by their start."""

        def arrived() -> list[Span] | None:
            spans = [span for span in self.spans() if span.trace == trace]
            return spans if len(spans) >= count else None

        return wait_for(f"{count} spans of the trace {trace}", arrived)


def exporting_to(url: str, protocol: str) -> dict[str, str]:
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
        "OTEL_BSP_SCHEDULE_DELAY": "50",
    }
