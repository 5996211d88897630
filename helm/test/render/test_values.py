"""Which values the chart takes, and what Weft makes of the settings."""

import os
import subprocess
from pathlib import Path

import pytest
import yaml

from chart import ROLES, VALUES, Object, Release, helm

every_values_file = pytest.mark.parametrize("values", VALUES)


@every_values_file
def test_lint_passes(values: str) -> None:
    result = helm(["lint", "--strict"], values, {})
    assert result.returncode == 0, result.stdout + result.stderr


@every_values_file
def test_two_renderings_are_the_same_and_hold_no_secret(values: str) -> None:
    release = Release(values)
    assert release.text == Release(values).text
    assert not release.all("Secret")


@every_values_file
def test_weft_accepts_each_pods_settings_with_only_its_own_variables(values: str, tmp_path: Path) -> None:
    release = Release(values)
    urls = {"WEFT_DATABASE_URL": "postgres://db/weft", "WEFT_REDIS_URL": "redis://cache"}
    for component, pod in release.servers().items():
        names = [variable["name"] for variable in pod["spec"]["containers"][0]["env"]]
        environment = {name: urls.get(name, f"a-long-value-of-{name}") for name in names if "TOKEN" in name}
        environment |= {name: url for name, url in urls.items() if name in names}
        file = tmp_path / f"{component}.yaml"
        file.write_text(release.settings(pod))
        weft = Path(os.environ["WEFT_BIN"]).resolve()
        result = subprocess.run([weft, "check", file], env=environment, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr


def test_the_hook_checks_what_the_pods_get() -> None:
    release = Release("replicated")
    checked = release.one("ConfigMap", "weft-check")["data"]
    assert checked == {f"{role}.yaml": release.settings(pod) for role, pod in release.servers().items()}


def test_large_numbers_stay_whole() -> None:
    release = Release("single")
    pod = release.servers()["all"]
    assert yaml.safe_load(release.settings(pod))["user"]["expected_names"] == 20_000_000
    assert "runAsUser: 1000680000\n" in release.text


@pytest.mark.parametrize(
    ("settings", "restarted"),
    [
        ({"gateway": {"routes": [{"name": "a", "match": "/a", "to": "a"}]}}, []),
        ({"gateway": {"defaults": {"auth": "none"}, "never_route": ["a"]}}, []),
        ({"services": {"a": {"timeout": "1s"}}}, []),
        ({"gateway": {"workers": 2}}, ["gateway"]),
        ({"user": {"sign_up": "open"}}, ["user"]),
        ({"limits": {"calls": 100}}, ROLES),
    ],
)
def test_a_change_restarts_only_the_pods_that_cannot_reload_it(
    settings: Object, restarted: list[str]
) -> None:
    for values, expected in [("replicas", restarted), ("default", ["all"] if restarted else [])]:
        before, after = Release(values), Release(values, {"settings": settings})
        assert before.all("ConfigMap") != after.all("ConfigMap")
        assert [name for name, pod in after.servers().items() if pod != before.servers()[name]] == expected


@pytest.mark.parametrize(
    ("values", "changes", "reason"),
    [
        ("default", {"replicas": 2}, "SQLite is a file that only one pod can use"),
        ("default", {"autoscaling": {"enabled": True}}, "SQLite is a file that only one pod can use"),
        ("default", {"mode": "replicated"}, "SQLite is a file that only one pod can use"),
        ("default", {"replicas": 2, "database": {"existingSecret": "db"}}, "the single mode is one pod"),
        ("default", {"roles": {"gateway": {"replicas": 2}}}, "runs every role in one pod"),
        ("replicas", {"redis": {"existingSecret": ""}}, "each replica would grant a whole quota"),
        ("replicas", {"persistence": {"existingClaim": "data"}}, "would not see that data"),
        ("replicas", {"autoscaling": {"enabled": True, "maxReplicas": 1}}, "below the replicas"),
        ("replicated", {"roles": {"user": {"resources": {}}}}, "which the role user lacks"),
        ("default", {"settings": {"database": "postgres://db"}}, "database.existingSecret"),
        ("default", {"settings": {"listen": {"mesh": "0.0.0.0:1"}}}, "the chart sets this"),
        ("default", {"settings": {"tls": {"admin": {"cert": "a"}}}}, "probes speak no TLS"),
        ("default", {"settings": {"tls": {"mesh": {"cert": "a"}}}}, "tls.meshSecret"),
        ("default", {"shutdown": {"delaySeconds": 25}}, "no time is left to drain"),
        ("default", {"kubernetes": {"namespaces": ["*", "shop"]}}, "must stand alone"),
        ("default", {"service": {"externalTrafficPolicy": "Local"}}, "has no external traffic"),
        ("default", {"ingress": {"enabled": True}}, "every host"),
        ("default", {"grpcRoute": {"enabled": True}}, "without a Gateway"),
        ("default", {"serviceMonitor": {"enabled": True}}, "would block every scrape"),
        ("default", {"prometheusRule": {"enabled": True}}, "what the ServiceMonitor scrapes"),
        ("default", {"settings": {"gateway": {"access_log": "stderr"}}}, "logs.access"),
        # The schema's wording depends on Helm's version, but it names the key.
        ("default", {"replicaCount": 2}, "replicaCount"),
        ("default", {"mode": "cluster"}, "mode"),
        ("default", {"replicas": 0}, "replicas"),
        ("default", {"image": {"tag": 1.1}}, "tag"),
        ("default", {"kubernetes": {"namespaces": ["Shop"]}}, "namespaces"),
        ("replicas", {"roles": {"users": {}}}, "users"),
        ("replicas", {"roles": {"user": {"replica": 3}}}, "replica"),
        ("default", {"networkPolicy": {"meshFrom": [{}]}}, "meshFrom"),
        ("default", {"logs": {"format": "logfmt"}}, "format"),
        ("default", {"tracing": {"endpoint": "collector:4317"}}, "endpoint"),
        ("default", {"tracing": {"protocol": "http/json"}}, "protocol"),
        ("default", {"tracing": {"sampleRatio": 5}}, "sampleRatio"),
        ("default", {"tracing": {"sampleRatio": "5%"}}, "sampleRatio"),
    ],
)
def test_impossible_values_fail_with_their_reason(values: str, changes: Object, reason: str) -> None:
    result = helm(["template", "weft"], values, changes)
    assert result.returncode != 0
    assert reason in result.stderr
