"""Clients find a service's instances, and follow them."""

import json
from contextlib import closing

import pytest

from harness import free_port, wait_for
from stock_client import StockClient
from xds_mesh import Mesh, Service


def test_a_service_works_once_it_appears_under_any_spelling(client, service):
    assert client.call(service.name) == {"UNAVAILABLE": 1}
    service.join("a", host="localhost")
    client.settles_on(service.name, "a")
    for target in (service.name.upper(), f"{service.name}:443"):
        assert client.call(target) == {"a": 1}


def test_no_call_fails_while_instances_join_and_leave(client, service):
    service.join("a")
    client.settles_on(service.name, "a")
    with client.traffic(service.name) as traffic:
        service.join("b")
        traffic.settles_on("a", "b")
        service.leave("a")
        traffic.settles_on("b")


def test_instances_get_calls_by_weight(client, service):
    service.join("heavy", "--weight", "6")
    service.join("a")
    service.join("b")
    client.settles_on(service.name, "heavy", "a", "b")
    # Five standard deviations.
    assert abs(client.call(service.name, 400)["heavy"] - 300) < 44


def test_the_own_zone_is_preferred_while_it_has_an_instance(client, service):
    service.join("far", "--zone", "west")
    client.settles_on(service.name, "far")
    with client.traffic(service.name) as traffic:
        service.join("near", "--zone", "east")
        traffic.settles_on("near")
        service.leave("near")
        traffic.settles_on("far")


def test_calls_go_on_while_the_mesh_restarts(language, tmp_path):
    with Mesh(tmp_path) as mesh, Service(mesh) as service, closing(mesh.client(language)) as client:
        service.join("a", host="localhost")
        client.settles_on(service.name, "a")
        with client.traffic(service.name) as traffic:
            for stop, backends in [(mesh_kill, "ab"), (mesh_stop, "abc")]:
                stop(mesh)
                traffic.settles_on(*backends[:-1])
                mesh.start()
                service.join(backends[-1])
                traffic.settles_on(*backends)


def mesh_kill(mesh):
    mesh.process.child.kill()
    mesh.process.stop()


def mesh_stop(mesh):
    assert mesh.process.stop() == 0


# Node's client uses only the first.
@pytest.mark.parametrize("library", ["go", "java", "python"])
def test_a_client_starts_on_the_next_address_if_the_first_is_down(library, mesh, service):
    service.join("a")
    service.wait_until_serving()
    with closing(mesh.client(library, "--mesh", f"127.0.0.1:{free_port()},{mesh.address}")) as client:
        client.settles_on(service.name, "a")


def test_a_revoked_token_resolves_nothing(language, mesh, service):
    backend = service.join("a")
    service.wait_until_serving()
    bootstrap = mesh.bootstrap("--token-name", service.name)
    mesh.run("tokens", "revoke", service.name)
    with closing(StockClient(language, bootstrap)) as revoked:
        before = mesh.refused_streams()
        revoked.begin(service.name)
        wait_for("the stream to be refused", lambda: mesh.refused_streams() > before)
        # Node's client lets the call wait.
        assert language == "node" or revoked.outcomes(1) == {"UNAVAILABLE": 1}
    assert backend.calls == 0


def test_a_rejection_is_logged_with_the_clients_reason(language, tmp_path):
    with Mesh(tmp_path) as mesh:
        mesh.set_policy("orders", tls={})
        bootstrap = mesh.bootstrap("--backend-tls", "--id", "careless")
        file = json.loads(bootstrap.read_text())
        del file["certificate_providers"]
        bootstrap.write_text(json.dumps(file))
        with closing(StockClient(language, bootstrap)) as client:
            client.begin("orders")
            line = mesh.process.wait_for_output(r"rejected an update.*\n")[0]
        assert "careless" in line
        assert "provider" in line.lower() or "instance" in line.lower()
