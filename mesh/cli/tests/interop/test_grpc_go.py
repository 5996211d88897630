"""grpc-go's interop client against its interop server, through written routes.

The client's other seven cases need Google Cloud credentials: compute_engine_creds, service_account_creds,
jwt_token_creds, per_rpc_creds, oauth2_auth_token, google_default_credentials and
compute_engine_channel_credentials.
"""

import json
import subprocess

import pytest

from harness import PATIENCE, Weft, free_port, is_listening, wait_for

CASES = [
    "cancel_after_begin",
    "cancel_after_first_response",
    "channel_soak",
    "client_streaming",
    "custom_metadata",
    "empty_stream",
    "empty_unary",
    "large_unary",
    "orca_oob",
    "orca_per_rpc",
    "ping_pong",
    "rpc_soak",
    "server_streaming",
    "special_status_message",
    "status_code_and_message",
    "timeout_on_sleeping_server",
    "unimplemented_method",
    "unimplemented_service",
]
ROUTES = {
    "interop": "/grpc.testing.TestService/**",
    # Routed so that the refusal is the server's, not the gateway's.
    "unimplemented": "/grpc.testing.UnimplementedService/**",
    "orca": "/xds.service.orca.v3.OpenRcaService/**",
}
# The ORCA cases get their load reports from this balancer.
ORCA_CONFIG = {"loadBalancingConfig": [{"test_backend_metrics_load_balancer": {}}]}


@pytest.fixture(scope="module")
def server(module_processes):
    port = free_port()
    module_processes.start("grpc-interop-server", f"--port={port}")
    wait_for("the interop server", lambda: is_listening(port))
    return f"127.0.0.1:{port}"


@pytest.fixture(scope="module")
def gateway(module_processes, server):
    routes = [{"name": name, "match": paths, "addresses": [server]} for name, paths in ROUTES.items()]
    return Weft(module_processes, gateway={"routes": routes}).gateway


def run_case(case, address):
    host, port = address.split(":")
    command = ["grpc-interop-client", f"--test_case={case}", f"--server_host={host}", f"--server_port={port}"]
    if case.startswith("orca_"):
        command.append(f"--service_config_json={json.dumps(ORCA_CONFIG)}")
    return subprocess.run(command, capture_output=True, text=True, timeout=2 * PATIENCE)


@pytest.mark.parametrize("case", CASES)
def test_case(gateway, case):
    result = run_case(case, gateway)
    assert result.returncode == 0, result.stderr


def test_pick_first_unary_fails_just_as_it_does_directly(gateway, server):
    """It wants a server id, which grpc-go's own server never fills in. Once it does, move it to CASES."""
    for address in (server, gateway):
        assert "iteration 0, got empty server ID" in run_case("pick_first_unary", address).stderr
