"""A collector that reads OTLP/HTTP with the OpenTelemetry project's own Python definitions."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from harness.process import wait_for

PROTOBUF = "application/x-protobuf"


@dataclass(frozen=True)
class Received:
    span: Span
    attributes: dict[str, object]  # with those of its resource


class Collector(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received: list[Received] = []
        self.refusing = False

    def trace_of(self, request_id: str) -> list[Received]:
        """Waits for a request's server span, which is sent last, and returns its trace in order of start."""

        def server_span() -> Received | None:
            return next((r for r in self.received if r.attributes.get("inferrail.request_id") == request_id), None)

        trace_id = wait_for(f"the spans of {request_id}", server_span).span.trace_id
        trace = [r for r in self.received if r.span.trace_id == trace_id]
        return sorted(trace, key=lambda r: r.span.start_time_unix_nano)


class _Handler(BaseHTTPRequestHandler):
    server: Collector

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.server.refusing or self.path != "/v1/traces" or self.headers["Content-Type"] != PROTOBUF:
            self.send_error(400)
            return
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for span in (span for scope in resource.scope_spans for span in scope.spans):
                pairs = [*resource.resource.attributes, *span.attributes]
                attributes = {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
                self.server.received.append(Received(span, attributes))
        self.send_response(200)
        self.send_header("Content-Type", PROTOBUF)
        self.end_headers()
        self.wfile.write(ExportTraceServiceResponse().SerializeToString())


@pytest.fixture
def collector() -> Iterator[Collector]:
    with Collector() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()
