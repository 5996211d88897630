"""What each pod is given, and who reaches it."""

import json

import pytest

from chart import ROLES, VALUES, Release


@pytest.mark.parametrize("values", VALUES)
def test_every_pod_is_restricted_and_read_only(values: str) -> None:
    release = Release(values)
    for pod in [*release.servers().values(), *release.tasks()]:
        context = pod["spec"]["securityContext"]
        assert context["runAsNonRoot"] and context["seccompProfile"] == {"type": "RuntimeDefault"}
        for container in pod["spec"]["containers"]:
            assert container["resources"]["requests"]
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_the_pods_group_owns_the_volume_and_alone_reads_the_keys() -> None:
    spec = Release("default").servers()["all"]["spec"]
    assert spec["securityContext"]["fsGroup"] == spec["securityContext"]["runAsGroup"] == 65532
    assert [volume["secret"]["defaultMode"] for volume in spec["volumes"] if "secret" in volume] == [0o440]


@pytest.mark.parametrize(
    ("mark", "holders"),
    [
        ('"key": "admin"', ROLES[1:]),
        ('"weft-database"', ROLES[1:]),
        ('"weft-redis"', ["gateway", "user", "queue"]),
        ('"weft-keys"', ["config", "user"]),
        ('"automountServiceAccountToken": true', ["discovery"]),
        ('"serviceAccountName": "weft-discovery"', ["discovery"]),
    ],
)
def test_a_role_gets_only_the_secrets_that_it_uses(mark: str, holders: list[str]) -> None:
    pods = Release("replicas").servers()
    assert [role for role, pod in pods.items() if mark in json.dumps(pod)] == holders


def test_a_gateway_gets_the_meshs_authority_but_not_its_key() -> None:
    volumes = Release("replicated").servers()["gateway"]["spec"]["volumes"]
    [volume] = [volume for volume in volumes if volume["name"] == "mesh-tls"]
    assert [item["key"] for item in volume["secret"]["items"]] == ["ca.crt"]


def test_only_the_hook_has_a_right_on_secrets() -> None:
    [role] = [role for role in Release("default").all("Role") if "secrets" in json.dumps(role["rules"])]
    assert role["rules"] == [{"apiGroups": [""], "resources": ["secrets"], "verbs": ["create"]}]
    assert "hook-succeeded" in role["metadata"]["annotations"]["helm.sh/hook-delete-policy"]


def test_the_hook_makes_only_the_secrets_that_are_not_given() -> None:
    [container] = Release("single").one("Job", "mesh-make-secrets")["spec"]["template"]["spec"]["containers"]
    assert container["args"] == ["make-secrets", "--tokens=mesh-tokens"]
    assert "make-secrets" not in Release("replicated").text


@pytest.mark.parametrize(
    ("values", "places"),
    [("default", ["mesh"]), ("replicated", ["shop", "billing"]), ("single", [None]), ("minimal", [])],
)
def test_discovery_may_only_list_and_watch_where_it_is_told(values: str, places: list[str | None]) -> None:
    roles = [
        role for role in Release(values).all("Role", "ClusterRole") if "discovery" in role["metadata"]["name"]
    ]
    assert [role["metadata"].get("namespace") for role in roles] == places
    assert all(rule["verbs"] == ["list", "watch"] for role in roles for rule in role["rules"])


def test_by_default_only_the_gateway_is_open_to_other_namespaces() -> None:
    release = Release("default")
    policy = release.one("NetworkPolicy", "weft")["spec"]
    assert release.selected(policy["podSelector"]["matchLabels"]) == ["all"]
    peers = {rule["ports"][0]["port"]: rule.get("from") for rule in policy["ingress"]}
    assert peers == {8080: None, 7400: [{"podSelector": {}}]}


def test_the_network_policy_admits_the_peers_that_are_named() -> None:
    release = Release("replicated")
    gateway, mesh, admin = (rule["from"] for rule in release.one("NetworkPolicy", "weft")["spec"]["ingress"])
    assert set(release.selected(gateway[0]["podSelector"]["matchLabels"])) == {"task"}
    assert gateway[1:] == [{"ipBlock": {"cidr": "10.0.0.0/8"}}]
    assert mesh[1]["namespaceSelector"]["matchExpressions"][0]["values"] == ["shop", "billing"]
    assert mesh[2:] == [{"namespaceSelector": {"matchLabels": {"team": "search"}}}]
    assert admin == [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
