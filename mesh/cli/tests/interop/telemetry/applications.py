"""A caller, backends and a worker. They trace with OpenTelemetry's own SDK and gRPC interceptors."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import grpc
from grpc_reflection.v1alpha import reflection
from opentelemetry import propagate
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation import grpc as instrumentation
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.trace import SpanKind

from harness import PATIENCE, connect

TOPIC = "orders.confirm"
# They have no type hints.
interceptors: Any = instrumentation


class Application(ExitStack):
    """Exports each span as it ends."""

    def __init__(self, name: str, collector_url: str, protos: Any) -> None:
        super().__init__()
        self.protos = protos
        self.provider = TracerProvider(resource=Resource({"service.name": name}), shutdown_on_exit=False)
        no_proxy: Any = (("grpc.enable_http_proxy", 0),)
        exporter = OTLPSpanExporter(collector_url, channel_options=no_proxy)
        self.provider.add_span_processor(SimpleSpanProcessor(exporter))
        self.callback(self.provider.shutdown)
        self.tracer = self.provider.get_tracer(name)

    def channel(self, address: str) -> Any:
        interceptor = interceptors.client_interceptor(self.provider)
        return interceptors.intercept_channel(self.enter_context(connect(address)), interceptor)


class Orders(Application):
    """Serves Echo, and pushes a job for each call."""

    def serve(self, mesh: str) -> int:
        self.queue = self.protos.queue_grpc.DelayQueueServiceStub(self.channel(mesh))
        servicer = self.protos.echo_grpc.EchoServiceServicer()
        servicer.Echo = self.echo
        server = grpc.server(
            ThreadPoolExecutor(4), interceptors=[interceptors.server_interceptor(self.provider)]
        )
        self.protos.echo_grpc.add_EchoServiceServicer_to_server(servicer, server)
        reflection.enable_server_reflection(["demo.v1.EchoService"], server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        self.callback(lambda: server.stop(None).wait())
        return port

    def echo(self, request: Any, _: grpc.ServicerContext) -> Any:
        push = self.protos.queue.PushRequest(jobs=[{"topic": TOPIC, "body": request.message}])
        self.queue.Push(push, timeout=PATIENCE)
        return self.protos.echo.EchoResponse(message=request.message)


class Worker(Application):
    def handle_a_job(self, mesh: str) -> Any:
        with connect(mesh) as channel:
            pop = self.protos.queue.PopRequest(topic=TOPIC, wait={"seconds": PATIENCE})
            [job] = self.protos.queue_grpc.DelayQueueServiceStub(channel).Pop(pop).jobs
        context = propagate.extract({"traceparent": job.traceparent, "tracestate": job.tracestate})
        with self.tracer.start_as_current_span("confirm", context, SpanKind.CONSUMER):
            return job


class Site(ExitStack):
    """A plain HTTP server that answers with the headers that it got."""

    def __init__(self) -> None:
        super().__init__()
        server = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), SiteHandler))
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        self.callback(server.shutdown)
        self.port = server.server_port


class SiteHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.dumps({name.lower(): value for name, value in self.headers.items()}).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
