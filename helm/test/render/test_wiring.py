"""The objects fit each other."""

from chart import ROLES, Release


def test_each_role_has_its_service_in_both_modes() -> None:
    single, replicated = Release("default"), Release("replicas")
    for role in ROLES:
        one, many = (release.one("Service", f"weft-{role}")["spec"] for release in (single, replicated))
        assert one["ports"] == many["ports"]
        assert single.selected(one["selector"]) == ["all"]
        assert replicated.selected(many["selector"]) == [role]


def test_each_role_has_a_budget_and_is_spread() -> None:
    release = Release("replicas")
    for role in ROLES:
        budget = release.one("PodDisruptionBudget", f"weft-{role}")["spec"]
        spreads = release.servers()[role]["spec"]["topologySpreadConstraints"]
        selectors = [budget["selector"], *(spread["labelSelector"] for spread in spreads)]
        assert [release.selected(selector["matchLabels"]) for selector in selectors] == [[role]] * 3


def test_a_role_overrides_the_shared_values_and_an_autoscaler_owns_its_replicas() -> None:
    release = Release("replicated")
    scalers = [scaler["spec"] for scaler in release.all("HorizontalPodAutoscaler")]
    ranges = {spec["scaleTargetRef"]["name"]: (spec["minReplicas"], spec["maxReplicas"]) for spec in scalers}
    assert ranges == {"weft-gateway": (4, 20), **{f"weft-{role}": (3, 9) for role in ROLES[1:-1]}}
    assert [found["spec"].get("replicas") for found in release.all("Deployment")] == [None] * 5 + [1]
    assert release.servers()["gateway"]["spec"]["containers"][0]["resources"] == {"requests": {"cpu": 1}}


def test_every_pod_is_placed_as_asked() -> None:
    release = Release("replicated")
    for pod in [*release.servers().values(), *release.tasks()]:
        assert pod["spec"]["nodeSelector"] == {"pool": "mesh"}
        assert {"tolerations", "affinity", "priorityClassName"} <= pod["spec"].keys()
        assert pod["metadata"]["labels"]["team"] == "platform"
        assert pod["metadata"]["annotations"]["example.com/owner"] == "platform"


def test_a_pod_is_killed_only_after_its_own_deadline() -> None:
    release = Release("single")
    pod = release.servers()["all"]
    assert "deadline: 60s" in release.settings(pod)
    assert pod["spec"]["terminationGracePeriodSeconds"] > 60


def test_the_volume_is_claimed_or_given() -> None:
    [claim] = Release("single").one("StatefulSet", "mesh")["spec"]["volumeClaimTemplates"]
    assert claim["spec"]["storageClassName"] == "fast"
    assert claim["spec"]["resources"] == {"requests": {"storage": "50Gi"}}
    given = Release("minimal").one("StatefulSet", "weft")["spec"]
    assert "volumeClaimTemplates" not in given
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": "own-data"}}
    assert volume in given["template"]["spec"]["volumes"]


def test_the_ingress_and_the_route_lead_to_the_gateways_port() -> None:
    release = Release("replicated", {"service": {"port": 9000}})
    [port] = release.one("Service", "weft-gateway")["spec"]["ports"]
    [path] = release.one("Ingress", "weft")["spec"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"] == {"name": "weft-gateway", "port": {"name": port["name"]}}
    [rule] = release.one("GRPCRoute", "weft")["spec"]["rules"]
    assert rule["backendRefs"] == [{"name": "weft-gateway", "port": port["port"]}]


def test_the_monitor_scrapes_every_pod_once_with_the_reader_token() -> None:
    release = Release("replicated")
    monitor = release.one("ServiceMonitor", "weft")["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    [service] = [found for found in release.all("Service") if wanted <= found["metadata"]["labels"].items()]
    assert release.selected(service["spec"]["selector"]) == ROLES
    [endpoint] = monitor["endpoints"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    assert endpoint["authorization"]["credentials"] == {"name": "own-tokens", "key": "reader"}
