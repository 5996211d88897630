"""Prometheus reads Weft's metrics, and the chart's dashboard and alerts find theirs."""

import json
import os
import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from urllib.parse import urlencode

import pytest

from calls import ECHO, ROOT, fetch, make_certificate, run
from harness import Weft, free_port, is_listening, wait_for

ALERTS = ROOT / "helm/weft/monitoring/alerts.yaml"
ALERT_TESTS = Path(__file__).with_name("alert_tests.yaml")
DASHBOARD = json.loads((ROOT / "helm/weft/monitoring/dashboard.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel.get("targets", [])]
VARIABLES = [variable for variable in DASHBOARD["templating"]["list"] if variable["type"] == "query"]
READER = "the-tests-reader-secret"
CONNECTIONS = 32


def promtool(*arguments, stdin=""):
    result = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    return result.returncode, result.stdout + result.stderr


def metrics(weft, **headers):
    reply = fetch(weft.admin, "/metrics", **headers)
    assert reply.status == 200, reply.text
    return reply.text


def wait_for_metric(weft, pattern):
    wait_for(pattern, lambda: re.search(pattern, metrics(weft)))


@pytest.fixture(scope="module")
def weft(module_processes):
    """On PostgreSQL and with every guard, after traffic through every role: some metrics need those."""
    folder = module_processes.folder
    (folder / "config").mkdir()
    (folder / "config/orders.yml").write_text("page_size: 20")
    closed = {"addresses": [f"http://127.0.0.1:{free_port()}"]}
    breaker = {"min_calls": 2, "open_for": "10m"}
    routes = [
        {"name": "limited", "match": "/limited", **closed, "quotas": [{"limit": 1, "per": "1h"}]},
        {"name": "private", "match": "/private", **closed, "auth": "user"},
        {"name": "broken", "match": "/broken", **closed, "breaker": breaker},
        {
            "name": "covered",
            "match": "/covered",
            **closed,
            "fallback": {"reply": {"status": 200, "body": "a"}},
        },
    ]
    weft = Weft(
        module_processes,
        "--demo",
        database=os.environ["WEFT_TEST_POSTGRES"],
        tokens=[{"name": "prometheus", "kind": "reader", "secret": READER}],
        tls={"client": {"ca": make_certificate(folder)[0]}},
        limits={"connections": CONNECTIONS},
        config={"directory": str(folder / "config")},
        services={"echo": {"bulkhead": {"max_concurrent": 1}}},
        gateway={"routes": routes, "access_log": str(folder / "access.log")},
    )
    use_the_gateway(weft)
    use_the_other_roles(weft)
    for port in ("gateway", "mesh"):
        exceed_the_connections(weft, port)
    (folder / "weft.yaml").write_text("unknown: 1")
    wait_for_metric(weft, r'weft_settings_reloads_total\{result="refused"\} 1')
    return weft


def use_the_gateway(weft):
    wait_for("the demo", lambda: fetch(weft.gateway, ECHO, {}).status == 200)
    assert fetch(weft.gateway, ECHO, {"failWith": 14}).status == 503
    assert [fetch(weft.gateway, "/limited").status for _ in range(2)] == [502, 429]
    wait_for("the breaker to open", lambda: "B0220" in fetch(weft.gateway, "/broken").text)
    assert fetch(weft.gateway, "/covered").status == 200
    with ThreadPoolExecutor(2) as pool:

        def two_at_once():
            return pool.map(lambda _: fetch(weft.gateway, ECHO, {"delay": "0.2s"}).text, range(2))

        wait_for("a full bulkhead", lambda: "B0310" in "".join(two_at_once()))


def use_the_other_roles(weft):
    user = {"username": "alice", "password": "correct horse"}
    assert fetch(weft.gateway, "/weft/v1/users", user).status == 200
    assert fetch(weft.gateway, "/weft/v1/login", user).status == 200
    assert "page_size" in fetch(weft.mesh, "/config/orders/default").text
    assert fetch(weft.mesh, "/eureka/apps").status == 200
    assert "echo" in run(weft, "services")
    assert "prometheus" in run(weft, "tokens", "list")
    for body in ("taken", "left"):
        run(weft, "queue", "push", "orders", body)
    assert "taken" in run(weft, "queue", "pop", "orders")
    wait_for_metric(weft, r'weft_queue_held_jobs\{state="ready"\} 1')
    wait_for_metric(weft, r'weft_admin_nodes\{state="ready"\} 1')


def exceed_the_connections(weft, port):
    host, number = getattr(weft, port).split(":")
    with ExitStack() as held:
        for _ in range(CONNECTIONS + 1):
            held.enter_context(socket.create_connection((host, number)))
        wait_for_metric(weft, rf'weft_{port}_over_limit_total\{{limit="connections"\}} [1-9]')


@pytest.fixture(scope="module")
def prometheus(module_processes, weft):
    """Calls the API of a Prometheus that has the alerts, and has scraped Weft often enough for rates."""
    folder, port = module_processes.folder, free_port()
    job = {
        "job_name": "weft",
        "authorization": {"credentials": READER},
        "static_configs": [{"targets": [weft.admin], "labels": {"namespace": "mesh"}}],
    }
    times = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": times, "rule_files": [str(ALERTS)], "scrape_configs": [job]}
    (folder / "prometheus.json").write_text(json.dumps(settings))
    flags = ["--config.file=prometheus.json", "--storage.tsdb.path=tsdb"]
    module_processes.start("prometheus", *flags, f"--web.listen-address=127.0.0.1:{port}")
    address = f"127.0.0.1:{port}"
    wait_for("Prometheus", lambda: is_listening(port) and fetch(address, "/-/ready").status == 200)

    def api(path, **parameters):
        reply = fetch(address, f"/api/v1/{path}?{urlencode(parameters)}")
        assert reply.status == 200, f"{parameters}: {reply.text}"
        return reply.json()["data"]

    wait_for("three scrapes", lambda: api("query", query="sum_over_time(up[1m]) >= 3")["result"])
    return api


def as_grafana_sends(query):
    for variable in VARIABLES:
        query = query.replace(f"${variable['name']}", variable["allValue"])
    return query.replace("$__rate_interval", "1m")


def loaded_alerts(prometheus):
    [group] = prometheus("rules")["groups"]
    return group["rules"]


def test_promtool_accepts_the_metrics(weft):
    assert promtool("check", "metrics", stdin=metrics(weft)) == (0, "")


def test_the_format_is_the_one_that_is_asked_for(weft):
    plain = fetch(weft.admin, "/metrics")
    assert plain.headers["content-type"].startswith("text/plain") and "# EOF" not in plain.text
    asked = fetch(weft.admin, "/metrics", accept="application/openmetrics-text; version=1.0.0")
    assert asked.headers["content-type"].startswith("application/openmetrics-text")
    assert asked.text.endswith("# EOF\n")


def test_a_missing_login_or_a_fallback_is_no_failed_call(weft):
    """WeftRouteFailing rests on this, and takes out the calls that were over a quota."""
    assert fetch(weft.gateway, "/private").status == 401
    failed = dict(re.findall(r'weft_gateway_failed_calls_total\{route="(.*)"\} (\d+)', metrics(weft)))
    assert (failed["private"], failed["covered"], failed["limited"]) == ("0", "0", "2")


def test_prometheus_scrapes_with_the_reader_token(prometheus):
    [target] = prometheus("targets")["activeTargets"]
    assert (target["health"], target["lastError"]) == ("up", "")


def test_the_dashboard_and_the_alerts_name_only_metrics_that_weft_exports(weft):
    exported = set()
    for name, kind in re.findall(r"(?m)^# TYPE (\S+) (\S+)$", metrics(weft)):
        exported |= {f"{name}_{end}" for end in ("bucket", "sum", "count")} if kind == "histogram" else {name}
    for text in (json.dumps(DASHBOARD), ALERTS.read_text()):
        named = set(re.findall(r"\bweft_\w+", text))
        assert named and named - exported == set()


def test_every_query_of_the_dashboard_gives_series_with_the_labels_of_its_legend(prometheus, weft):
    def series_of(query):
        # An instance is avoided only for a while after it has failed.
        fetch(weft.gateway, "/covered")
        return prometheus("query", query=as_grafana_sends(query))["result"]

    assert TARGETS
    for target in TARGETS:
        series = wait_for(f"series from {target['expr']}", partial(series_of, target["expr"]))
        labels = {label for one in series for label in one["metric"]}
        # A guard has a route or a version only in some cases.
        optional = {"route", "version"} if re.search("breakers|bulkhead", target["expr"]) else set()
        assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) - optional <= labels, target["expr"]


def test_every_variable_of_the_dashboard_has_values(prometheus):
    assert VARIABLES
    for variable in VARIABLES:
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        assert prometheus(f"label/{label}/values", **{"match[]": as_grafana_sends(selector)}), variable[
            "name"
        ]


def test_every_selector_of_the_alerts_finds_series(prometheus):
    queries = " ".join(alert["query"] for alert in loaded_alerts(prometheus))
    selectors = set(re.findall(r"\w+\{.*?\}", queries))
    assert selectors
    assert [one for one in selectors if not prometheus("query", query=one)["result"]] == []


def test_real_faults_raise_their_alerts_and_no_other(prometheus):
    def raised():
        alerts = loaded_alerts(prometheus)
        assert [alert["lastError"] for alert in alerts if alert["health"] == "err"] == []
        return {alert["name"] for alert in alerts if alert["state"] != "inactive"}

    wanted = {"WeftBreakerOpen", "WeftSettingsRefused"}
    wait_for(f"exactly {wanted}", lambda: raised() == wanted)


def test_promtool_accepts_the_alerts():
    status, output = promtool("check", "rules", "--lint-fatal", ALERTS)
    assert status == 0, output


def test_each_alert_fires_and_stays_quiet_when_it_should():
    status, output = promtool("test", "rules", ALERT_TESTS)
    assert status == 0, output
    alerts, tests = set(re.findall(r"alert: (\w+)", ALERTS.read_text())), ALERT_TESTS.read_text()
    assert set(re.findall(r"alertname: (\w+)\n +exp_alerts:\n", tests)) == alerts
    assert set(re.findall(r"alertname: (\w+), exp_alerts: \[\]", tests)) == alerts
