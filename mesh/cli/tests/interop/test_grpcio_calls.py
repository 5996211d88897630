"""A grpcio client cannot tell a call through the gateway from a direct one."""

import queue
from dataclasses import dataclass
from types import SimpleNamespace

import grpc
import pytest

from harness import PATIENCE, Weft, connect, failing_call, free_port
from server import FAILURE, REPEATS

METHODS = ["Unary", "ServerStream", "ClientStream", "BidiStream"]
METADATA = [
    ("echo-text", "second, before the first"),
    ("echo-text", "first"),
    ("echo-empty", ""),
    ("echo-bytes-bin", bytes(range(256))),
]
REQUEST_ID = "x-request-id"


@dataclass
class Outcome:
    replies: list
    code: grpc.StatusCode
    message: str
    headers: list
    trailers: list


@pytest.fixture(scope="module")
def backend(module_processes, server_command, orders):
    weft, port = Weft(module_processes), free_port()
    address = f"127.0.0.1:{port}"
    module_processes.start(*server_command("orders", port))
    weft.start("register", "orders", address, "--expose")
    weft.wait_for_route("orders.Orders")
    with connect(address) as direct, connect(weft.gateway) as gateway:
        yield SimpleNamespace(
            direct=orders.Stub(direct), gateway=orders.Stub(gateway), addresses=(address, weft.gateway)
        )


def outcome(stub, method, request, metadata):
    invoke = getattr(stub, method)
    sent = iter([request] * REPEATS) if method in ("ClientStream", "BidiStream") else request
    has_one_reply = method in ("Unary", "ClientStream")
    call = (invoke.future if has_one_reply else invoke)(sent, metadata=metadata, timeout=PATIENCE)
    replies = []
    try:
        for reply in [call.result()] if has_one_reply else call:
            replies.append(reply)
    except grpc.RpcError:
        pass
    # The request id is all that the gateway may add.
    headers, trailers = (
        [(key, value) for key, value in entries if key != REQUEST_ID]
        for entries in (call.initial_metadata(), call.trailing_metadata())
    )
    return Outcome(replies, call.code(), call.details(), headers, trailers)


@pytest.mark.parametrize("size", [0, 1_000_000])
@pytest.mark.parametrize("method", METHODS)
def test_a_success_is_the_same(backend, orders, method, size):
    request = orders.Order(lines=[{"product": "tea", "picture": b"\xff" * size}])
    direct = outcome(backend.direct, method, request, METADATA)
    assert (direct.code, direct.headers) == (grpc.StatusCode.OK, METADATA)
    assert direct.replies
    assert outcome(backend.gateway, method, request, METADATA) == direct


@pytest.mark.parametrize("when", ["early", "late"])
@pytest.mark.parametrize("code", ["NOT_FOUND", "UNAVAILABLE"])
@pytest.mark.parametrize("method", METHODS)
def test_a_failure_is_the_same(backend, orders, method, code, when):
    request, metadata = orders.Order(lines=[{"product": "tea"}]), [*METADATA, ("fail", code), (when, "yes")]
    direct = outcome(backend.direct, method, request, metadata)
    assert (direct.code.name, direct.message) == (code, FAILURE)
    assert "grpc-status-details-bin" in dict(direct.trailers)
    assert outcome(backend.gateway, method, request, metadata) == direct


def test_each_reply_arrives_before_the_next_request_is_sent(backend, orders):
    requests = queue.SimpleQueue()
    call = backend.gateway.BidiStream(iter(requests.get, None), metadata=METADATA, timeout=PATIENCE)
    try:
        assert dict(call.initial_metadata())[REQUEST_ID]
        for product in ("tea", "milk", "sugar"):
            order = orders.Order(lines=[{"product": product}])
            requests.put(order)
            assert next(call) == order
    finally:
        requests.put(None)
    assert list(call) == []


def test_a_compressed_request_passes(backend, orders):
    order = orders.Order(lines=[{"picture": bytes(100_000)}])
    assert backend.gateway.Unary(order, compression=grpc.Compression.Gzip, timeout=PATIENCE) == order


def test_a_missed_deadline_is_reported_as_one(backend, orders):
    with pytest.raises(grpc.RpcError) as failure:
        backend.gateway.Unary(orders.Order(), metadata=[("delay", "1")], timeout=0.1)
    assert failure.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


def test_grpcurl_reads_the_details_of_a_backends_error(backend):
    for address in backend.addresses:
        _, status = failing_call(address, "orders.Orders/Unary", {}, "-rpc-header", "fail: ABORTED")
        assert (status["code"], status["message"]) == (10, FAILURE)
        assert [detail.get("reason") for detail in status["details"]] == ["SOLD_OUT"], status
