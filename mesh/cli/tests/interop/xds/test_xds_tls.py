"""TLS to services, and to the mesh."""

import subprocess
from contextlib import closing

import pytest

from xds_mesh import PAIR, Mesh, Service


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


def assert_resolves(mesh, library):
    with Service(mesh) as service, closing(mesh.client(library)) as client:
        service.join("a")
        client.settles_on(service.name, "a")


@pytest.mark.parametrize("library", ["go", "python"])
def test_the_mesh_is_reached_over_mutual_tls(library, tmp_path):
    with Mesh(tmp_path, {**PAIR, "client_ca": "ca.pem"}) as mesh:
        assert_resolves(mesh, library)


def test_java_reaches_the_mesh_over_tls_with_the_trust_store_of_the_jvm(tmp_path, monkeypatch):
    with Mesh(tmp_path, PAIR) as mesh:
        keytool = "keytool -importcert -noprompt -file ca.pem -keystore trust.p12 -storepass public"
        subprocess.run(keytool.split(), cwd=tmp_path, check=True)
        store = f"-Djavax.net.ssl.trustStore={tmp_path}/trust.p12 -Djavax.net.ssl.trustStorePassword=public"
        monkeypatch.setenv("JAVA_TOOL_OPTIONS", store)
        assert_resolves(mesh, "java")
