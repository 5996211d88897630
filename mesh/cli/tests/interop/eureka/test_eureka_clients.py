"""The real Eureka clients, together on one mesh. `scripts/check eureka` installs them and runs this.

Spring is slow to start, so the tests share the services, and those that stop them come last.
"""

import json
import re
import signal
import subprocess
from contextlib import closing, suppress
from http.client import HTTPConnection

import grpc
import pytest
from members import CLIENTS, LEASE_SECONDS, start_member, token_of

from harness import PATIENCE, Weft, connect, free_port, wait_for
from spring_support import fetch

JSON = {"accept": "application/json", "content-type": "application/json"}
# Nothing connects to these.
NATIVE, JOINER = "127.0.0.1:9", "127.0.0.1:10"
each_client = pytest.mark.parametrize("client", CLIENTS)


class Mesh:
    def __init__(self, processes):
        self.processes = processes
        self.listen = {port: f"127.0.0.1:{free_port()}" for port in ("gateway", "mesh", "admin")}
        self.start()
        self.members = {client: start_member(processes, client, self.weft.mesh) for client in CLIENTS}

    def start(self):
        web = [
            {"name": f"{name}-web", "match": f"/{name}/**", "to": name, "port": "http", "strip_prefix": True}
            for name in CLIENTS
        ]
        calls = [
            {"name": name, "match": "/orders.Orders/**", "headers": {"x-to": name}, "to": name}
            for name in CLIENTS
        ]
        tokens = [{"name": name, "kind": "service", "secret": token_of(name)} for name in CLIENTS]
        self.weft = Weft(self.processes, listen=self.listen, tokens=tokens, gateway={"routes": web + calls})
        self.process = self.processes.started[-1]

    def register(self, address):
        return self.weft.start("register", "native", address, "--check", "none", "--lease", "1h")

    def change(self, method, path, body=None):
        with closing(HTTPConnection(self.weft.mesh, timeout=PATIENCE)) as connection:
            connection.request(method, f"/eureka/apps/{path}", body and json.dumps(body), JSON)
            reply = connection.getresponse()
            assert reply.status in (200, 204), reply.read()

    def instance(self, app):
        reply = fetch(f"http://{self.weft.mesh}/eureka/apps/{app}", JSON)
        return None if reply.status == 404 else reply.json()["application"]["instance"][0]

    def requests(self, operation):
        metrics = fetch(f"http://{self.weft.admin}/metrics").text()
        found = re.search(rf'weft_eureka_requests_total{{operation="{operation}"}} (\d+)', metrics)
        return int(found[1]) if found else 0

    def all_see(self, service, addresses):
        for name, member in self.members.items():
            wait_for(
                f"{name} to see {service} at {addresses}",
                lambda member=member: member.peers(service).keys() == set(addresses),
            )

    def all_see_all(self):
        self.all_see("native", [NATIVE])
        for name, member in self.members.items():
            self.all_see(name, [member.address])


@pytest.fixture(scope="module")
def mesh(module_processes, server_command):
    mesh = Mesh(module_processes)
    mesh.register(NATIVE)
    for name, member in mesh.members.items():
        module_processes.start(*server_command("orders", member.grpc_port))
        wait_for(f"{name} to start", member.is_up, patience=10 * PATIENCE)
    mesh.all_see_all()
    return mesh


@each_client
def test_it_is_resolved_over_grpc_and_called_by_the_gateway(mesh, orders, client):
    grpc_address = f"127.0.0.1:{mesh.members[client].grpc_port}"
    assert mesh.weft.resolve(client) == {grpc_address}
    assert fetch(f"http://{mesh.weft.gateway}/{client}/name").text() == client

    def served_by():
        with connect(mesh.weft.gateway) as channel, suppress(grpc.RpcError):
            method = orders.Stub(channel).Unary
            _, call = method.with_call(orders.Order(), metadata=[("x-to", client)], timeout=PATIENCE)
            return dict(call.trailing_metadata())["served-by"]

    assert wait_for("its gRPC server to answer", served_by) == grpc_address


@each_client
def test_it_sees_what_the_others_registered(mesh, client):
    viewer = mesh.members[client]
    for name, member in mesh.members.items():
        assert viewer.peers(name)[member.address].items() >= member.metadata.items()
    assert viewer.peers("native") == {NATIVE: {"gRPC_port": "9"}}


def test_their_renewals_outlast_a_lease(mesh):
    def registration_times():
        return [mesh.instance(name)["leaseInfo"]["registrationTimestamp"] for name in CLIENTS]

    before = registration_times()
    silent = {**mesh.instance("node"), "app": "SILENT", "vipAddress": "silent"}
    assert silent["leaseInfo"]["durationInSecs"] == LEASE_SECONDS
    mesh.change("POST", "SILENT", {"instance": silent})
    wait_for("an instance that never renews to be removed", lambda: not mesh.instance("silent"))
    assert registration_times() == before
    mesh.all_see("silent", [])


def test_they_follow_changes_by_deltas_alone(mesh):
    # Lets any whole list arrive that a client is still fetching.
    first = mesh.register(JOINER)
    mesh.all_see("native", [NATIVE, JOINER])
    first.stop()
    mesh.all_see("native", [NATIVE])
    lists, deltas = mesh.requests("list"), mesh.requests("delta")

    joiner = mesh.register(JOINER)
    mesh.all_see("native", [NATIVE, JOINER])
    command = [mesh.weft.binary, "--mesh", mesh.weft.mesh, "services", "disable", "native", JOINER]
    subprocess.run(command, check=True, timeout=PATIENCE)
    mesh.all_see("native", [NATIVE])
    mesh.change("DELETE", f"NATIVE/{JOINER}/status")
    mesh.all_see("native", [NATIVE, JOINER])
    joiner.stop()
    mesh.all_see("native", [NATIVE])

    mesh.change("PUT", f"NODE/{mesh.instance('node')['instanceId']}/metadata?colour=red&a/b=c")
    address = mesh.members["node"].address
    for name, member in mesh.members.items():
        wait_for(f"{name} to see it", lambda member=member: "colour" in member.peers("node")[address])
    assert mesh.requests("list") == lists
    assert mesh.requests("delta") > deltas


def test_they_learn_of_a_removal_just_before_the_mesh_was_killed(mesh):
    joiner = mesh.register(JOINER)
    mesh.all_see("native", [NATIVE, JOINER])
    children = [member.process.child for member in mesh.members.values()]
    try:
        for child in children:
            child.send_signal(signal.SIGSTOP)
        joiner.stop()
        mesh.process.child.kill()
        mesh.process.stop()
        mesh.start()
    finally:
        for child in children:
            child.send_signal(signal.SIGCONT)
    mesh.all_see_all()


@each_client
def test_it_registers_again_when_the_mesh_has_dropped_it(mesh, client):
    before = mesh.instance(client)
    mesh.change("DELETE", f"{client}/{before['instanceId']}")
    after = wait_for("a new registration", lambda: mesh.instance(client))
    assert after["leaseInfo"]["registrationTimestamp"] > before["leaseInfo"]["registrationTimestamp"]
    mesh.all_see_all()


@pytest.mark.parametrize("client", ["spring", "python"])
def test_it_takes_itself_out_of_service_and_back(mesh, client):
    member = mesh.members[client]
    for status, addresses in [("OUT_OF_SERVICE", []), ("UP", [member.address])]:
        body = json.dumps({"status": status})
        assert fetch(f"http://{member.address}/actuator/serviceregistry", JSON, body).status == 200
        mesh.all_see(client, addresses)
        assert len(mesh.weft.resolve(client)) == len(addresses)


@each_client
def test_it_deregisters_when_it_stops(mesh, client):
    cancellations = mesh.requests("cancel")
    mesh.members.pop(client).process.stop()
    assert mesh.requests("cancel") > cancellations
    assert mesh.instance(client) is None
    assert mesh.weft.resolve(client) == set()
    mesh.all_see(client, [])
