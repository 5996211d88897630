"""What the OpenTelemetry Collector's receiver gets from Weft, and what backends are told."""

import json
import secrets
import socket
import time
from itertools import pairwise

import pytest
from opentelemetry import propagate

from applications import Application, Orders, Site, Worker
from calls import ECHO, fetch, make_certificate, run
from harness import PATIENCE, Weft, free_port, wait_for
from otlp import PROTOCOLS, Collector, exporting_to

CALLER_SPAN = "00f067aa0ba902b7"
STATE = "shop=a:1,other=b"
PUSH = "weft.queue.v1.DelayQueueService/Push"
PROMPT_SECONDS = 8

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def protocol():
    return PROTOCOLS[0]


@pytest.fixture
def collector(processes):
    return Collector(processes)


@pytest.fixture
def exporting(collector, protocol):
    return exporting_to(collector.urls[protocol], protocol)


@pytest.fixture(scope="module")
def site():
    with Site() as site:
        yield site


@pytest.fixture
def start(processes, site):
    """Starts Weft with a route to the site, one to a closed port, and by default the demo."""

    def start(variables, *, has_demo=True, gateway=None, **settings):
        routes = [
            {"name": "site", "match": "/site/**", "addresses": [f"http://127.0.0.1:{site.port}"]},
            {"name": "gone", "match": "/gone/**", "addresses": [f"http://127.0.0.1:{free_port()}"]},
        ]
        flags = ["--demo"] if has_demo else []
        gateway = {"routes": routes, **(gateway or {})}
        weft = Weft(processes, *flags, variables=variables, gateway=gateway, **settings)
        wait_for("readiness", lambda: fetch(weft.admin, "/readyz").status == 200)
        if has_demo:
            wait_for_echo(weft)
        return weft

    return start


def wait_for_echo(weft):
    """Without a call, which would leave spans."""
    wait_for("the route", lambda: "demo.v1.EchoService" in run(weft, "routes"))


def new_trace(flags="01"):
    trace = secrets.token_hex(16)
    return trace, f"00-{trace}-{CALLER_SPAN}-{flags}"


def seen_by_the_site(weft, **headers):
    reply = fetch(weft.gateway, "/site/page", **headers)
    assert reply.status == 200, reply.text
    return reply.json()


def all_spans(weft, collector):
    """Once Weft has stopped, no more can come."""
    assert weft.process.stop() == 0
    return collector.spans()


@every_protocol
def test_one_trace_leads_from_the_caller_to_the_jobs_handler(start, exporting, collector, protos):
    weft, url = start(exporting, has_demo=False), collector.urls["grpc"]
    with (
        Application("caller", url, protos) as caller,
        Orders("orders", url, protos) as orders,
        Worker("worker", url, protos) as worker,
    ):
        port = orders.serve(weft.mesh)
        weft.start("register", "orders", f"127.0.0.1:{port}", "--expose")
        wait_for_echo(weft)
        trace, traceparent = new_trace()
        context = propagate.extract({"traceparent": traceparent, "tracestate": STATE})
        with caller.tracer.start_as_current_span("checkout", context):
            stub = protos.echo_grpc.EchoServiceStub(caller.channel(weft.gateway))
            stub.Echo(protos.echo.EchoRequest(message="order 42"), timeout=PATIENCE)
        assert worker.handle_a_job(weft.mesh).body == "order 42"
        collector.trace(trace, 8)

    spans = [span for span in all_spans(weft, collector) if span.trace == trace]
    assert [(span.service, span.kind, span.name.lstrip("/")) for span in spans] == [
        ("caller", "internal", "checkout"),
        ("caller", "client", ECHO[1:]),
        ("weft", "server", ECHO[1:]),
        ("weft", "client", ECHO[1:]),
        ("orders", "server", ECHO[1:]),
        ("orders", "client", PUSH),
        ("weft", "server", PUSH),
        ("worker", "consumer", "confirm"),
    ]
    assert [span.parent for span in spans] == [CALLER_SPAN, *(span.id for span in spans[:-1])]
    assert [span.state for span in spans] == [STATE] * len(spans)
    assert not any(span.is_error for span in spans)
    call, attempt = spans[2:4]
    assert call.name == ECHO[1:] and call.attributes["weft.route"] == "demo.v1.EchoService"
    wanted = {"server.address": "127.0.0.1", "server.port": port, "weft.service": "orders", "weft.attempt": 1}
    assert wanted.items() <= attempt.attributes.items()
    assert call.start <= attempt.start <= attempt.end <= call.end


def test_each_attempt_of_a_retried_call_has_a_span(start, exporting, collector):
    weft = start(exporting, services={"echo": {"retry": {"attempts": 3}}})
    trace, traceparent = new_trace()
    assert fetch(weft.gateway, ECHO, {"failWith": 14}, traceparent=traceparent).status == 503
    call, *rest = all_spans(weft, collector)
    attempts, at_the_demo = rest[::2], rest[1::2]
    assert (call.trace, call.kind, call.is_error) == (trace, "server", True)
    assert [attempt.attributes["weft.attempt"] for attempt in attempts] == [1, 2, 3]
    assert {(span.kind, span.parent, span.is_error) for span in attempts} == {("client", call.id, True)}
    assert len({attempt.id for attempt in attempts}) == 3
    assert [span.parent for span in at_the_demo] == [attempt.id for attempt in attempts]
    assert all(earlier.end <= later.start for earlier, later in pairwise(attempts))


@pytest.mark.parametrize(
    ("path", "body", "route", "spans"),
    # The demo has a span of its own.
    [(ECHO, {}, "demo.v1.EchoService", 3), ("/site/page", None, "site", 2)],
    ids=["json", "plain"],
)
def test_an_http_call_continues_its_callers_trace(start, exporting, collector, path, body, route, spans):
    weft = start(exporting)
    trace, traceparent = new_trace()
    reply = fetch(weft.gateway, path, body, traceparent=traceparent, tracestate=STATE)
    seen = reply.json() if body is None else reply.json()["headers"]
    call, attempt, *_ = collector.trace(trace, spans)
    assert (call.kind, call.parent, attempt.kind, attempt.parent) == (
        "server",
        CALLER_SPAN,
        "client",
        call.id,
    )
    assert call.attributes["weft.route"] == route
    assert call.attributes["weft.request_id"] == reply.headers["x-request-id"]
    assert (seen["traceparent"], seen["tracestate"]) == (f"00-{trace}-{attempt.id}-01", STATE)


def test_an_unsampled_call_exports_nothing_and_stays_unsampled(start, exporting, collector):
    weft = start(exporting)
    unsampled, traceparent = new_trace("00")
    _, trace, _, flags = seen_by_the_site(weft, traceparent=traceparent)["traceparent"].split("-")
    assert (trace, flags) == (unsampled, "00")
    sampled, traceparent = new_trace()
    seen_by_the_site(weft, traceparent=traceparent)
    assert {span.trace for span in all_spans(weft, collector)} == {sampled}


def test_the_mesh_port_joins_sampled_traces_and_starts_none(start, exporting, collector):
    weft = start(exporting)
    trace, traceparent = new_trace()
    for headers in ({}, {"traceparent": new_trace("00")[1]}, {"traceparent": traceparent}):
        assert fetch(weft.mesh, "/config/orders/default", **headers).status == 200
    [span] = all_spans(weft, collector)
    assert (span.trace, span.parent, span.kind) == (trace, CALLER_SPAN, "server")


def test_a_ratio_samples_its_share_and_obeys_a_caller(start, exporting, collector):
    sampler = {"OTEL_TRACES_SAMPLER": "parentbased_traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.25"}
    weft = start(exporting | sampler)
    seen = [seen_by_the_site(weft).get("traceparent", "") for _ in range(400)]
    sampled = {header.split("-")[1] for header in seen if header and int(header[-2:], 16) & 1}
    # Six standard deviations to each side.
    assert 48 <= len(sampled) <= 152
    for trace, traceparent in (new_trace() for _ in range(20)):
        seen_by_the_site(weft, traceparent=traceparent)
        sampled.add(trace)
    assert sorted(span.trace for span in all_spans(weft, collector)) == sorted([*sampled] * 2)


def test_a_malformed_traceparent_starts_a_new_trace(start, exporting, collector):
    weft = start(exporting)
    given, good = new_trace()
    for header in (
        "nonsense",
        good[:-1],
        f"{good}-more",
        f"ff{good[2:]}",
        good.replace(CALLER_SPAN, CALLER_SPAN.upper()),
        good.replace(CALLER_SPAN, "0" * 16),
        good.replace(given, "0" * 32),
    ):
        seen = seen_by_the_site(weft, traceparent=header, tracestate=STATE)
        _, trace, parent, _ = seen["traceparent"].split("-")
        assert trace not in header, header
        call, attempt = collector.trace(trace, 2)
        assert (call.parent, attempt.parent, attempt.id) == ("", call.id, parent), header
        # https://www.w3.org/TR/trace-context/#a-traceparent-is-received
        assert "tracestate" not in seen, header


@pytest.mark.parametrize("change", [{"OTEL_EXPORTER_OTLP_ENDPOINT": None}, {"OTEL_SDK_DISABLED": "true"}])
def test_with_tracing_off_the_headers_pass_unchanged(start, exporting, collector, change):
    weft = start({name: value for name, value in (exporting | change).items() if value})
    headers = {"traceparent": new_trace()[1], "tracestate": STATE}
    assert headers.items() <= seen_by_the_site(weft, **headers).items()
    assert headers.items() <= fetch(weft.gateway, ECHO, {}, **headers).json()["headers"].items()
    assert "traceparent" not in seen_by_the_site(weft)
    assert all_spans(weft, collector) == []


def test_no_span_holds_a_token_or_a_query(start, exporting, collector):
    secret = secrets.token_hex(24)
    weft = start(exporting, tokens=[{"name": "root", "kind": "admin", "secret": secret}])
    calls = [
        (weft.gateway, f"/site/page?key={secret}", None, 200),
        (weft.gateway, f"/gone/page?key={secret}", None, 502),
        (weft.gateway, f"/nowhere?key={secret}", None, 404),
        (weft.gateway, ECHO, {"message": secret}, 200),
        (weft.gateway, f"/weft/v1/usernames/alice?{secret}=1", None, 400),
        (weft.gateway, "/weft/v1/login", {"username": "alice", "password": secret}, 401),
        (weft.mesh, f"/config/orders/default?key={secret}", None, 200),
    ]
    traces = set()
    for address, path, body, status in calls:
        trace, traceparent = new_trace()
        traces.add(trace)
        headers = {"authorization": f"Bearer {secret}", "cookie": f"login={secret}"}
        assert fetch(address, path, body, traceparent=traceparent, **headers).status == status, path
    assert {span.trace for span in all_spans(weft, collector)} == traces
    assert secret not in json.dumps(collector.exports())


@every_protocol
def test_the_standard_variables_shape_the_export(start, processes, tmp_path, protocol):
    ca, cert, key = make_certificate(tmp_path)
    collector = Collector(processes, tls={"cert_file": cert, "key_file": key})
    path = "" if protocol == "grpc" else "/v1/traces"
    weft = start(
        {
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.urls[protocol] + path,
            "OTEL_EXPORTER_OTLP_PROTOCOL": protocol,
            "OTEL_EXPORTER_OTLP_CERTIFICATE": ca,
            "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
            "OTEL_EXPORTER_OTLP_HEADERS": "x-tenant=shop,authorization=Bearer%20key",
            "OTEL_SERVICE_NAME": "edge",
            "OTEL_RESOURCE_ATTRIBUTES": "k8s.namespace.name=mesh,k8s.pod.name=edge-0",
        }
    )
    seen_by_the_site(weft)
    call, _ = all_spans(weft, collector)
    resource = {"service.name": "edge", "k8s.namespace.name": "mesh", "k8s.pod.name": "edge-0"}
    assert resource.items() <= call.resource.items()
    headers = collector.exports()[0]["headers"]
    assert (headers["x-tenant"], headers["authorization"]) == (["shop"], ["Bearer key"])


@every_protocol
def test_spans_that_wait_are_sent_at_shutdown(start, exporting, collector):
    weft = start(exporting | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
    for _ in range(10):
        seen_by_the_site(weft)
    assert collector.spans() == []
    assert len(all_spans(weft, collector)) == 20


def serves_and_stops_promptly(weft):
    # A call that waited for an export would take its whole timeout.
    for _ in range(100):
        began = time.monotonic()
        assert fetch(weft.gateway, ECHO, {}).status == 200
        assert time.monotonic() - began < PROMPT_SECONDS
    began = time.monotonic()
    assert weft.process.stop() == 0
    assert time.monotonic() - began < PROMPT_SECONDS


# So small that the calls overflow it.
SMALL_QUEUE = {"OTEL_BSP_MAX_QUEUE_SIZE": "16", "OTEL_BSP_MAX_EXPORT_BATCH_SIZE": "8"}


@every_protocol
def test_a_dead_collector_holds_nothing_up(start, protocol):
    serves_and_stops_promptly(start(exporting_to(f"http://127.0.0.1:{free_port()}", protocol) | SMALL_QUEUE))


@every_protocol
def test_a_collector_that_never_answers_holds_nothing_up(start, protocol):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        weft = start(exporting_to(url, protocol) | SMALL_QUEUE | {"OTEL_EXPORTER_OTLP_TIMEOUT": "60000"})
        seen_by_the_site(weft)
        listener.settimeout(PATIENCE)
        with listener.accept()[0]:
            serves_and_stops_promptly(weft)


@every_protocol
def test_exports_resume_when_the_collector_is_back(start, processes, protocol):
    ports = {protocol: free_port()}
    first = Collector(processes, ports)
    weft = start(exporting_to(first.urls[protocol], protocol))
    wait_for("a span", lambda: seen_by_the_site(weft) and first.spans())
    first.process.stop()
    seen_by_the_site(weft)
    second = Collector(processes, ports)
    trace, traceparent = new_trace()
    wait_for("a span", lambda: seen_by_the_site(weft) and second.spans())
    seen_by_the_site(weft, traceparent=traceparent)
    assert [span.kind for span in second.trace(trace, 2)] == ["server", "client"]


def test_the_access_log_names_the_trace(start, exporting, collector, tmp_path):
    log = tmp_path / "access.log"
    weft = start(exporting | {"WEFT_LOG_FORMAT": "json"}, gateway={"access_log": str(log)})
    trace, traceparent = new_trace()
    seen_by_the_site(weft, traceparent=traceparent)
    seen_by_the_site(weft)
    calls = [span for span in all_spans(weft, collector) if span.kind == "server"]
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    assert len(calls) == 2 and calls[0].trace == trace
    logged = {line["request_id"]: line["trace_id"] for line in lines}
    assert logged == {call.attributes["weft.request_id"]: call.trace for call in calls}
