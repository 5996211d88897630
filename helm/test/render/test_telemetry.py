"""The console, logs, traces, alerts and the dashboard."""

import json
import re

import pytest
import yaml

from chart import CHART, ROLES, Object, Release, helm


def variables(pod: Object) -> Object:
    listed = pod["spec"]["containers"][0]["env"]
    by_name = {variable["name"]: variable.get("value", variable.get("valueFrom")) for variable in listed}
    assert len(by_name) == len(listed), "Kubernetes refuses to apply a variable that is named twice"
    return by_name


@pytest.mark.parametrize(
    ("values", "component", "secret"),
    [("default", "all", "weft-tokens"), ("replicated", "admin", "own-tokens")],
)
def test_the_notes_lead_to_the_admins_console_and_token(values: str, component: str, secret: str) -> None:
    notes = helm(["install", "weft", "--dry-run=client"], values, {}).stdout.partition("\nNOTES:\n")[2]
    assert f"get secret {secret} -o jsonpath='{{.data.admin}}'" in notes
    [(name, number)] = re.findall(r"port-forward service/(\S+) 7401:(\d+)", notes)
    release = Release(values)
    service = release.one("Service", name)["spec"]
    assert release.selected(service["selector"]) == [component]
    assert [port["targetPort"] for port in service["ports"] if port["port"] == int(number)] == ["admin"]


@pytest.mark.parametrize(("values", "scheme"), [("replicas", ""), ("replicated", "https://")])
def test_gateways_reach_the_admin_and_the_admin_every_role(values: str, scheme: str) -> None:
    release = Release(values)
    for role in ("gateway", "admin"):
        given = variables(release.servers()[role])
        assert given["WEFT_MESH"].split(",") == [f"{scheme}weft-{other}.mesh.svc:7400" for other in ROLES[1:]]
        assert ("WEFT_TLS_CA" in given) == bool(scheme)
    rules = release.one("NetworkPolicy", "weft")["spec"]["ingress"]
    [peers] = [rule["from"] for rule in rules if rule["ports"][0]["port"] == 7400]
    assert {"podSelector": {}} in peers


def test_by_default_logs_are_text_and_the_rest_is_off() -> None:
    release = Release("default")
    assert variables(release.servers()["all"])["WEFT_LOG_FORMAT"] == "text"
    assert not re.search("OTEL_|access_log|PrometheusRule|grafana", release.text)


def test_every_role_logs_json_and_only_the_gateway_its_calls() -> None:
    release = Release("replicated")
    for role, pod in release.servers().items():
        assert variables(pod)["WEFT_LOG_FORMAT"] == "json"
        gateway = yaml.safe_load(release.settings(pod)).get("gateway", {})
        assert gateway.get("access_log") == ("stdout" if role == "gateway" else None)


def test_each_role_traces_under_its_own_name() -> None:
    for role, pod in Release("replicated").servers().items():
        given = variables(pod)
        assert {name: value for name, value in given.items() if name.startswith("OTEL_")} == {
            "OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.monitoring.svc:4317",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_RESOURCE_ATTRIBUTES": "k8s.namespace.name=mesh,k8s.pod.name=$(WEFT_POD)",
            "OTEL_SERVICE_NAME": f"weft-{role}",
            "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
            "OTEL_TRACES_SAMPLER_ARG": "0.25",
        }
        # Kubernetes fills in only the variables that come earlier.
        assert list(given).index("WEFT_POD") < list(given).index("OTEL_RESOURCE_ATTRIBUTES")


@pytest.mark.parametrize("ratio", [0, 1, 0.00001, "0.5"])
def test_a_ratio_is_a_number_or_what_set_makes_of_one(ratio: float | str) -> None:
    pod = Release("single", {"tracing": {"sampleRatio": ratio}}).servers()["all"]
    assert float(variables(pod)["OTEL_TRACES_SAMPLER_ARG"]) == float(ratio)


def test_a_variable_in_env_takes_the_place_of_the_charts() -> None:
    own = {"OTEL_SERVICE_NAME": "edge", "WEFT_LOG_FORMAT": "json"}
    release = Release("single", {"env": [{"name": name, "value": value} for name, value in own.items()]})
    assert own.items() <= variables(release.servers()["all"]).items()


def test_wefts_label_service_outlasts_the_operators() -> None:
    [endpoint] = Release("replicated").one("ServiceMonitor", "weft")["spec"]["endpoints"]
    assert endpoint["honorLabels"] is True


def test_the_alerts_are_those_of_the_file_and_read_only_their_own_release() -> None:
    release = Release("single", {"fullnameOverride": "edge", "prometheusRule": {"labels": {"team": "a"}}})
    rule = release.one("PrometheusRule", "edge")
    assert rule["metadata"]["labels"]["team"] == "a"
    assert release.one("Service", "edge")["spec"]["ports"][0]["name"] == "metrics"
    own = 'namespace="mesh", job="edge"'
    for alert in rule["spec"]["groups"][0]["rules"]:
        selectors = re.findall(r"\b(?:up|weft_\w+)\b(\{.*?\})?", alert["expr"])
        assert selectors and all(own in selector for selector in selectors), alert["alert"]
        alert["expr"] = alert["expr"].replace(own, 'job="weft"')
    assert rule["spec"] == yaml.safe_load((CHART / "monitoring/alerts.yaml").read_text())


def test_grafanas_sidecar_finds_the_dashboard_as_it_is_in_the_file() -> None:
    found = Release("replicated").one("ConfigMap", "weft-dashboard")
    assert {"grafana_dashboard": "1", "team": "platform"}.items() <= found["metadata"]["labels"].items()
    assert found["data"] == {"weft.json": (CHART / "monitoring/dashboard.json").read_text()}


def test_the_dashboard_needs_nothing_but_its_own_variables() -> None:
    text = (CHART / "monitoring/dashboard.json").read_text()
    dashboard = json.loads(text)
    declared = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?(\w+)", text)) == declared | {"__all", "__rate_interval"}
    charts = [panel for panel in dashboard["panels"] if panel["type"] != "row"]
    assert {chart["datasource"]["uid"] for chart in charts} == {"${datasource}"}
    assert len({panel["id"] for panel in dashboard["panels"]}) == len(dashboard["panels"])
