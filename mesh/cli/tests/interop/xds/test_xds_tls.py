"""TLS to services, and to the mesh."""

from contextlib import closing

from xds_mesh import Mesh, Service


def test_a_service_with_tls_is_called_over_mutual_tls_and_its_name_is_checked(language, mesh, service):
    service.set_policy(tls={})
    service.join("a", "--check", "none", has_tls=True)
    with closing(mesh.client(language, "--backend-tls")) as client:
        client.settles_on(service.name, "a")
        for server_name, outcome in [("orders.internal", "b"), ("stock.internal", "UNAVAILABLE")]:
            with Service(mesh) as other:
                other.set_policy(tls={"server_name": server_name})
                other.join("b", "--check", "none", has_tls=True)
                other.wait_until_serving()
                assert client.call(other.name) == {outcome: 1}


def test_cleartext_stops_when_the_policy_turns_tls_on(client, service):
    service.join("a", "--check", "none")
    client.settles_on(service.name, "a")
    service.set_policy(tls={})
    client.settles_on(service.name, "UNAVAILABLE")


def test_the_mesh_is_reached_over_mutual_tls(language, tmp_path):
    with Mesh(tmp_path, has_tls=True) as mesh, Service(mesh) as service:
        service.join("a")
        service.wait_until_serving()
        with closing(mesh.client(language)) as client:
            assert client.call(service.name) == {"a": 1}
