"""Clients obey `services.NAME`."""

import threading
import time
from collections import Counter

from harness import PATIENCE, wait_for


def test_a_split_of_90_to_10_is_obeyed(client, service):
    service.set_policy(split={"v1": 90, "v2": 10})
    for name, version in [("old", "v1"), ("new", "v2"), ("unlisted", "v3")]:
        service.join(name, "--version", version)
    client.settles_on(service.name, "old", "new")
    outcomes = sum((client.call(service.name, 50) for _ in range(20)), Counter())
    assert outcomes.keys() == {"old", "new"}
    # Five standard deviations.
    assert abs(outcomes["new"] - 100) < 48


def test_no_call_fails_while_a_split_changes_or_a_version_goes(client, service):
    service.join("old", "--version", "v1")
    service.join("new", "--version", "v2")
    client.settles_on(service.name, "old", "new")
    with client.traffic(service.name) as traffic:
        for split, backends in [
            ({"v1": 1}, ["old"]),
            ({"v2": 1}, ["new"]),
            ({"v1": 1, "v2": 1}, ["old", "new"]),
        ]:
            service.set_policy(split=split)
            traffic.settles_on(*backends)
        service.leave("new")
        traffic.settles_on("old")


def test_a_version_that_cannot_be_reached_yields_its_share(client, service):
    service.set_policy(split={"v1": 1, "v2": 1})
    service.join("old", "--version", "v1")
    new = service.join("new", "--version", "v2", "--check", "none")
    client.settles_on(service.name, "old", "new")
    new.stop()
    client.settles_on(service.name, "old")


def test_a_header_pins_a_call_to_a_version(client, service):
    service.set_policy(split={"v1": 1}, pin_header="build")
    service.join("old", "--version", "v1")
    service.join("new", "--version", "v2")
    client.settles_on(service.name, "new", build="V2")
    client.settles_on(service.name, "old", build="v9")
    assert client.call(service.name, 20) == {"old": 20}


def test_the_timeout_ends_a_call_except_in_grpcio(language, client, service):
    service.set_policy(timeout="1500ms")
    backend = service.join("a")
    wait_for("a call in time", lambda: client.call(service.name) == {"a": 1})
    backend.gate.clear()
    if language == "python":
        # It is sent no timeout, because it would apply that far too early.
        threading.Timer(3, backend.gate.set).start()
        assert client.call(service.name) == {"a": 1}
        return
    start = time.monotonic()
    assert client.call(service.name) == {"DEADLINE_EXCEEDED": 1}
    assert 1.4 < time.monotonic() - start < PATIENCE


def attempts(client, service, backend, method):
    """How often a call that always fails reaches the backend."""
    backend.calls, backend.failures = 0, 100
    assert client.call(service.name, 1, method) == {"UNAVAILABLE": 1}
    return backend.calls


def test_only_idempotent_methods_are_retried_unless_the_policy_vouches_for_all(client, service):
    backend = service.join("a")
    client.settles_on(service.name, "a")
    wait_for("Get to be retried", lambda: attempts(client, service, backend, "Get") == 3)
    assert attempts(client, service, backend, "Create") == 1

    service.set_policy(retry={"attempts": 4, "idempotent": True})
    wait_for("Create to be retried", lambda: attempts(client, service, backend, "Create") == 4)
    backend.failures = 3
    assert client.call(service.name) == {"a": 1}


def test_the_bulkhead_limits_concurrent_calls_except_in_java(language, client, service):
    service.set_policy(bulkhead={"max_concurrent": 50})
    backend = service.join("a")
    client.settles_on(service.name, "a")
    backend.gate.clear()
    backend.calls = 0
    client.begin(service.name, 50)
    wait_for("50 calls in flight", lambda: backend.calls == 50)
    client.begin(service.name)
    if language == "java":
        wait_for("a call past the limit", lambda: backend.calls == 51)
    else:
        assert client.outcomes(1) == {"UNAVAILABLE": 1}
    backend.gate.set()
    assert client.outcomes(backend.calls) == {"a": backend.calls}


def test_without_a_bulkhead_more_than_1024_calls_are_in_flight(client, service):
    backend = service.join("a")
    client.settles_on(service.name, "a")
    backend.gate.clear()
    backend.calls = 0
    for count in range(105, 1051, 105):
        client.begin(service.name, 105)
        wait_for(f"{count} calls in flight", lambda count=count: backend.calls == count)
    backend.gate.set()
    assert client.outcomes(1050) == {"a": 1050}


def test_a_failing_instance_is_ejected_and_comes_back(language, client, service):
    if language == "java":
        # It is told to eject only under a breaker.
        service.set_policy(breaker={"min_calls": 5, "window": "2s", "open_for": "2s"})
    service.join("good")
    bad = service.join("bad")
    client.settles_on(service.name, "good", "bad")
    bad.failures = 1_000_000
    client.settles_on(service.name, "good")
    bad.failures = 0
    client.settles_on(service.name, "good", "bad")


def test_a_breaker_that_is_forced_open_refuses_its_method(client, mesh, service):
    service.join("a")
    client.settles_on(service.name, "a")
    mesh.run("breakers", "open", service.name, "--method", "/shop.Orders/Create")
    client.settles_on(service.name, "UNAVAILABLE")
    assert client.call(service.name, 1, "Get") == {"a": 1}
    mesh.run("breakers", "auto", service.name, "--method", "/shop.Orders/Create")
    client.settles_on(service.name, "a")
