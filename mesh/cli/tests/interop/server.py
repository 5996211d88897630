"""A grpcio server that knows nothing of Weft. Every method says its requests back.

A call's metadata steers it: `echo-*` entries come back as headers and as trailers, `delay` holds a
unary reply for so many seconds, and `fail` ends the call with that status, `early` or after the replies.
"""

import argparse
import importlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.message import Message
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

REPEATS = 3
GRACE_SECONDS = 10
# Everything in it but the letters has to be escaped on the wire.
FAILURE = "100% sold out:\tΩ ☃\nsorry"


class Echo:
    """Serves any service whose methods have these names and reply with their request's type."""

    def __init__(self, name: str) -> None:
        self.name = name

    def Unary(self, request: Message, context: grpc.ServicerContext) -> Message:
        self.begin(context)
        time.sleep(float(dict(context.invocation_metadata()).get("delay", 0)))
        self.end(context)
        return request

    def ServerStream(self, request: Message, context: grpc.ServicerContext) -> Iterator[Message]:
        return self.BidiStream(iter([request] * REPEATS), context)

    def ClientStream(self, requests: Iterator[Message], context: grpc.ServicerContext) -> Message:
        self.begin(context)
        merged = next(requests)
        for request in requests:
            merged.MergeFrom(request)
        self.end(context)
        return merged

    def BidiStream(self, requests: Iterator[Message], context: grpc.ServicerContext) -> Iterator[Message]:
        self.begin(context)
        yield from requests
        self.end(context)

    def begin(self, context: grpc.ServicerContext) -> None:
        if "early" in dict(context.invocation_metadata()):
            # With no headers sent, the failure travels as a trailers-only reply.
            self.end(context)
        context.send_initial_metadata(echoed(context))

    def end(self, context: grpc.ServicerContext) -> None:
        trailers = (*echoed(context), ("served-by", self.name))
        failure = dict(context.invocation_metadata()).get("fail")
        if failure is None:
            context.set_trailing_metadata(trailers)
            return
        code = grpc.StatusCode[str(failure)]
        status = status_pb2.Status(code=code.value[0], message=FAILURE)
        status.details.add().Pack(error_details_pb2.ErrorInfo(reason="SOLD_OUT", domain="shop.test"))
        context.set_trailing_metadata((*trailers, ("grpc-status-details-bin", status.SerializeToString())))
        context.abort(code, FAILURE)


def echoed(context: grpc.ServicerContext) -> tuple[tuple[str, str | bytes], ...]:
    return tuple((key, value) for key, value in context.invocation_metadata() if key.startswith("echo-"))


def exit_with_the_tests() -> None:
    """Under `weft run` the tests cannot kill this process, but they hold its input open."""
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stubs", required=True, help="the folder of the generated code")
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--health", action="store_true", help="serve grpc.health.v1.Health")
    parser.add_argument("--tls", type=Path, help="a folder with ca.pem, own.pem and own.key, for mutual TLS")
    parser.add_argument("files", nargs="+", help="the proto files to serve, without .proto")
    options = parser.parse_args()
    sys.path.insert(0, options.stubs)
    address = f"127.0.0.1:{options.port}"

    server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.so_reuseport", 0)])
    names = [reflection.SERVICE_NAME]
    for file in options.files:
        stubs = importlib.import_module(f"{file}_pb2_grpc")
        for service in importlib.import_module(f"{file}_pb2").DESCRIPTOR.services_by_name.values():
            getattr(stubs, f"add_{service.name}Servicer_to_server")(Echo(address), server)
            names.append(service.full_name)
    if options.health:
        health_pb2_grpc.add_HealthServicer_to_server(health.HealthServicer(), server)
        names.append(health.SERVICE_NAME)
    reflection.enable_server_reflection(names, server)

    signal.signal(signal.SIGTERM, lambda *_: server.stop(GRACE_SECONDS))
    threading.Thread(target=exit_with_the_tests, daemon=True).start()
    if options.tls:
        ca, cert, key = ((options.tls / name).read_bytes() for name in ("ca.pem", "own.pem", "own.key"))
        server.add_secure_port(address, grpc.ssl_server_credentials([(key, cert)], ca, True))
    else:
        server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


if __name__ == "__main__":
    main()
