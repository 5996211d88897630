"""grpcurl, with no proto files, against `weft up --demo`."""

import json

import pytest

from harness import Weft, call, described, failing_call, grpcurl, listed, output_of, wait_for

ECHO = "demo.v1.EchoService"
DISCOVERY = "weft.discovery.v1.DiscoveryService"
QUEUE = "weft.queue.v1.DelayQueueService"
USERS = "weft.user.v1.UserService"
STANDARD = {
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
}


@pytest.fixture(scope="module")
def demo(module_processes):
    # No waiting: the command that the banner suggests has to work at once.
    return Weft(module_processes, "--demo")


def test_unary_call(demo):
    [reply] = call(demo.gateway, f"{ECHO}/Echo", {"message": "hello"})
    assert reply["message"] == "hello"
    assert reply["headers"]["x-request-id"]


def test_server_stream(demo):
    replies = call(demo.gateway, f"{ECHO}/Repeat", {"message": "a", "count": 3})
    assert replies == [{"message": "a", "number": number} for number in (1, 2, 3)]


def test_client_stream(demo):
    replies = call(demo.gateway, f"{ECHO}/Collect", {"message": "a"}, {"message": "bc"})
    assert replies == [{"messages": "2", "bytes": "3"}]


def test_bidirectional_stream(demo):
    messages = [{"message": "a"}, {"message": "b"}]
    assert call(demo.gateway, f"{ECHO}/Chat", *messages) == messages


def test_the_gateway_lists_exposed_services_the_user_service_and_none_of_the_mesh(demo):
    assert listed(demo.gateway) == {ECHO, USERS, *STANDARD}
    assert listed(demo.gateway, ECHO) == {f"{ECHO}.{name}" for name in ("Echo", "Repeat", "Collect", "Chat")}
    for hidden in (DISCOVERY, "weft.user.v1.UserAdminService", "weft.user.v1.LoginService"):
        assert grpcurl(demo.gateway, "describe", hidden).returncode != 0


def test_describe_shows_methods_and_messages(demo):
    assert "rpc Chat ( stream .demo.v1.ChatRequest )" in described(demo.gateway, ECHO)
    assert "NO_SIDE_EFFECTS" in described(demo.gateway, f"{ECHO}.Echo")
    assert ".google.protobuf.Duration delay = 2;" in described(demo.gateway, "demo.v1.EchoRequest")


def test_a_backends_error_arrives_unchanged(demo):
    replies, status = failing_call(demo.gateway, f"{ECHO}/Echo", {"fail_with": 5})
    assert (replies, status) == ([], {"code": 5, "message": "failing on request"})


def test_a_stream_fails_after_its_messages(demo):
    replies, status = failing_call(demo.gateway, f"{ECHO}/Repeat", {"count": 2, "fail_with": 10})
    assert (replies, status["code"]) == ([{"number": 1}, {"number": 2}], 10)


def test_the_mesh_port_lists_discovery(demo):
    assert DISCOVERY in listed(demo.mesh)


def test_resolve_gives_addresses_that_answer(demo):
    addresses = demo.resolve("echo")
    assert len({call(address, f"{ECHO}/Echo", {})[0]["version"] for address in addresses}) == 2


def test_a_job_is_pushed_popped_and_finished(demo):
    job = {"topic": "mail", "id": "42", "delay": "0.2s", "ttr": "60s", "body": "hello"}
    [pushed] = call(demo.mesh, f"{QUEUE}/Push", {"jobs": [job]})
    assert [(job["id"], job["outcome"]) for job in pushed["jobs"]] == [("42", "PUSH_OUTCOME_CREATED")]

    [popped] = call(demo.mesh, f"{QUEUE}/Pop", {"topic": "mail", "count": 10, "wait": "5s"})
    [job] = popped["jobs"]
    assert (job["id"], job["body"], job["attempt"], job["ttr"]) == ("42", "hello", 1, "60s")

    finish = {"receipts": [job["receipt"]]}
    assert call(demo.mesh, f"{QUEUE}/Finish", finish) == [{}]
    [again] = call(demo.mesh, f"{QUEUE}/Finish", finish)
    assert list(again.values()) == [finish["receipts"]]


def test_consume_ends_when_it_has_sent_what_was_asked_for(demo):
    jobs = [{"topic": "sms", "delay": "0.2s", "body": body} for body in "abcd"]
    call(demo.mesh, f"{QUEUE}/Push", {"jobs": jobs})
    replies = call(demo.mesh, f"{QUEUE}/Consume", {"topic": "sms", "count": 1}, {"count": 2})
    assert [job["body"] for reply in replies for job in reply["jobs"]] == ["a", "b", "c"]


def test_an_error_of_the_mesh_has_readable_details(demo):
    _, status = failing_call(demo.mesh, f"{DISCOVERY}/Resolve", {"service": "not a name"})
    assert_details(status, reason="BAD_REQUEST", code="A0001")


def test_an_error_of_the_gateway_has_readable_details(processes):
    weft = Weft(processes, "--demo")
    for address in weft.resolve("echo"):
        call(
            weft.mesh,
            f"{DISCOVERY}/SetOutOfService",
            {"service": "echo", "id": address, "outOfService": True},
        )
    wait_for("a refusal", lambda: grpcurl(weft.gateway, f"{ECHO}/Echo").returncode != 0)
    _, status = failing_call(weft.gateway, f"{ECHO}/Echo", {})
    assert_details(status, reason="NO_INSTANCE", code="C0112")


def test_a_user_registers_logs_in_and_reads_and_deletes_the_account(demo):
    login = {"username": "alice", "password": "correct horse"}
    contacts = {"mail": "alice@example.com", "phone": "13800138000"}
    [registered] = call(demo.gateway, f"{USERS}/Register", login | contacts)
    assert registered["user"].items() >= {"username": "alice", **contacts}.items()

    [reply] = call(demo.gateway, f"{USERS}/Login", login)
    as_alice = ("-H", f"authorization: Bearer {reply['token']}", "-d", '{"username": "alice"}', demo.gateway)
    assert json.loads(output_of(*as_alice, f"{USERS}/GetUser")) == registered
    assert json.loads(output_of(*as_alice, f"{USERS}/DeleteUser")) == {}
    assert_details(
        failing_call(demo.gateway, f"{USERS}/Login", login)[1], reason="LOGIN_FAILED", code="A0200"
    )


@pytest.mark.parametrize("method", ["GetUser", "DeleteUser"])
def test_an_account_needs_a_login(demo, method):
    _, status = failing_call(demo.gateway, f"{USERS}/{method}", {"username": "alice"})
    assert_details(status, reason="UNAUTHENTICATED", code="A0300")


def assert_details(status, *, reason, code):
    """grpcurl decodes a detail only if reflection describes its type."""
    details = {detail["@type"].rpartition("/")[2]: detail for detail in status["details"]}
    info = details["google.rpc.ErrorInfo"]
    assert info.get("reason") == reason, info
    assert info["metadata"]["code"] == code
    # The spelling depends on the compiler that made the descriptor.
    assert details["google.rpc.RequestInfo"].keys() & {"requestId", "request_id"}


@pytest.mark.parametrize("port", ["gateway", "mesh", "admin"])
def test_health(demo, port):
    assert call(getattr(demo, port), "grpc.health.v1.Health/Check", {}) == [{"status": "SERVING"}]


@pytest.mark.parametrize("port", ["gateway", "mesh", "admin"])
def test_all_that_a_port_lists_can_be_described(demo, port):
    address = getattr(demo, port)
    description = described(address)
    for service in listed(address):
        assert f"{service} is a service" in description
