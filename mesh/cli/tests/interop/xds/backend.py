"""A grpcio server that answers with its name. A test steers it through its attributes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, descriptor_pool, text_format
from google.protobuf.wrappers_pb2 import StringValue
from grpc_reflection.v1alpha import reflection

from harness import PATIENCE

SCHEMA = """
name: "shop.proto" package: "shop" message_type {name: "M"}
service {
  name: "Orders"
  method {name: "Create" input_type: "M" output_type: "M"}
  method {name: "Get" input_type: "M" output_type: "M" options {idempotency_level: NO_SIDE_EFFECTS}}
}
"""


class Backend:
    def __init__(self, name: str, certificates: Path | None = None) -> None:
        self.name = name
        self.calls = 0
        # So many of the next calls fail.
        self.failures = 0
        # Calls wait while it is clear.
        self.gate = threading.Event()
        self.gate.set()
        self.lock = threading.Lock()

        answer: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(self.answer)
        handler = grpc.method_handlers_generic_handler("shop.Orders", {"Create": answer, "Get": answer})
        self.server = grpc.server(ThreadPoolExecutor(1200), [handler], options=[("grpc.so_reuseport", 0)])
        pool = descriptor_pool.DescriptorPool()
        pool.Add(text_format.Parse(SCHEMA, descriptor_pb2.FileDescriptorProto()))
        reflection.enable_server_reflection(["shop.Orders"], self.server, pool)
        if certificates:
            ca, cert, key = ((certificates / name).read_bytes() for name in ("ca.pem", "own.pem", "own.key"))
            mutual = grpc.ssl_server_credentials([(key, cert)], ca, True)
            self.port = self.server.add_secure_port("127.0.0.1:0", mutual)
        else:
            self.port = self.server.add_insecure_port("127.0.0.1:0")
        self.server.start()

    def answer(self, _: bytes, context: grpc.ServicerContext) -> bytes:
        with self.lock:
            self.calls += 1
            fails, self.failures = self.failures > 0, max(self.failures - 1, 0)
        if fails:
            context.abort(grpc.StatusCode.UNAVAILABLE, "failing on request")
        self.gate.wait(4 * PATIENCE)
        return StringValue(value=self.name).SerializeToString()

    def stop(self) -> None:
        self.gate.set()
        self.server.stop(None).wait()
