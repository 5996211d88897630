"""The grpcio client of the xDS tests. ../../stock_client.py describes its input and output."""

import functools
import os
import sys
import threading

import grpc
from google.protobuf.wrappers_pb2 import StringValue
from grpc import experimental


@functools.cache
def dial(target: str) -> grpc.Channel:
    cleartext = experimental.insecure_channel_credentials()  # type: ignore[no-untyped-call]
    credentials = grpc.xds_channel_credentials(cleartext)
    return grpc.secure_channel(target, credentials)


def call(channel: grpc.Channel, method: str, headers: list[str]) -> None:
    stub = channel.unary_unary(method, StringValue.SerializeToString, StringValue.FromString)
    metadata = tuple(zip(headers[::2], headers[1::2], strict=True))
    try:
        outcome = f"0 {stub(StringValue(), metadata=metadata).value}"
    except grpc.RpcError as error:
        outcome = f"{error.code().value[0]} {error.details()!r}"
    os.write(sys.stdout.fileno(), f"{outcome}\n".encode())


for line in sys.stdin:
    target, method, *headers = line.split()
    threading.Thread(target=call, args=(dial(target), method, headers), daemon=True).start()
