"""grpcio servers join, stop and are redeployed."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from harness import PATIENCE, call, connect, free_port, grpcurl, listed, wait_for

CALLERS = 8
MAX_CALLS_EACH = 5_000
ORDER = {"lines": [{"product": "tea"}]}


@pytest.fixture
def join(weft, processes, server_command):
    """Starts an orders server, and gives the process that holds its registration."""

    def join(how, port, **options):
        server = server_command("orders", port, **options)
        if how == "run":
            return weft.start("run", "orders", "--port", port, "--expose", "--", *server)
        processes.start(*server)
        return weft.start("register", "orders", f"127.0.0.1:{port}", "--expose")

    return join


@pytest.mark.parametrize("health", [True, False], ids=["with health", "without health"])
@pytest.mark.parametrize("how", ["register", "run"])
def test_a_server_joins_and_leaves(weft, join, how, health):
    port = free_port()
    holder = join(how, port, health=health)
    weft.wait_for_route("orders.Orders")
    assert weft.resolve("orders") == {f"127.0.0.1:{port}"}
    assert call(weft.gateway, "orders.Orders/Unary", ORDER) == [ORDER]

    assert holder.stop() == 0
    assert weft.resolve("orders") == set()
    wait_for("calls to be refused", lambda: grpcurl(weft.gateway, "orders.Orders/Unary").returncode != 0)


@contextmanager
def load(gateway, orders):
    """Calls until the block ends. Gives a growing list of who served each call, and one of failures."""
    served, failures, done = [], [], threading.Event()
    deadline = time.monotonic() + 3 * PATIENCE

    def keep_calling(stub):
        for _ in range(MAX_CALLS_EACH):
            if done.is_set() or time.monotonic() > deadline:
                return
            try:
                # The delay keeps calls in flight at every moment.
                _, ended = stub.Unary.with_call(
                    orders.Order(), metadata=[("delay", "0.02")], timeout=PATIENCE
                )
                served.append(dict(ended.trailing_metadata())["served-by"])
            except grpc.RpcError as error:
                failures.append((error.code().name, error.details()))

    with connect(gateway) as channel, ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(keep_calling, orders.Stub(channel)) for _ in range(CALLERS)]
        try:
            yield served, failures
        finally:
            done.set()
        for caller in callers:
            caller.result()


@pytest.mark.parametrize("health", [True, False], ids=["with health", "without health"])
def test_a_graceful_stop_under_load_fails_no_call(weft, join, orders, health):
    leaving = join("run", free_port(), health=health)
    join("run", free_port(), health=health)
    weft.wait_for_route("orders.Orders")

    with load(weft.gateway, orders) as (served, failures):
        wait_for("both to serve", lambda: sum(calls >= 50 for calls in Counter(served[:]).values()) == 2)
        assert leaving.stop() == 0
        before = len(served)
        wait_for("the other to serve on", lambda: len(served) >= before + 200)

    assert failures == []
    assert set(served[-100:]) == weft.resolve("orders")


def test_a_redeploy_under_one_registration_is_followed(weft, processes, server_command):
    port = free_port()
    old = processes.start(*server_command("orders", port))
    weft.start("register", "orders", f"127.0.0.1:{port}", "--expose")
    weft.wait_for_route("orders.Orders")
    assert "orders.Returns" not in listed(weft.gateway)

    old.stop()
    processes.start(*server_command("orders", port, files=["service", "returns"]))
    assert_serves_returns(weft)


def test_a_redeploy_with_a_new_registration_is_followed(weft, join):
    port = free_port()
    old = join("run", port)
    weft.wait_for_route("orders.Orders")
    assert "orders.Returns" not in listed(weft.gateway)

    old.stop()
    join("run", port, files=["service", "returns"])
    assert_serves_returns(weft)


def assert_serves_returns(weft):
    weft.wait_for_route("orders.Returns")
    # Reflection may learn of the new server before its health check passes.
    wait_for(
        "the new service to answer", lambda: grpcurl(weft.gateway, "orders.Returns/Unary").returncode == 0
    )
    assert call(weft.gateway, "orders.Returns/Unary", {"product": "tea"}) == [{"product": "tea"}]
    assert call(weft.gateway, "orders.Orders/Unary", ORDER) == [ORDER]
