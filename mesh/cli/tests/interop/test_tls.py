"""grpcurl, the gateway and a grpcio server, with mutual TLS on both hops and certificates from openssl."""

import json
import subprocess

import pytest

from harness import PATIENCE, Weft, documents, free_port, wait_for

TRUST = ("-cacert", "ca.pem")
IDENTITY = ("-cert", "own.pem", "-key", "own.key")


@pytest.fixture(scope="module")
def grpcurl(module_processes, server_command):
    folder = module_processes.folder
    for arguments in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem",
        "ecparam -name prime256v1 -genkey -out own.key",
        "req -x509 -key own.key -subj /CN=own -CA ca.pem -CAkey ca.key -out own.pem"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run(["openssl", *arguments.split()], cwd=folder, check=True, capture_output=True)
    pair = {"cert": "own.pem", "key": "own.key"}
    tls = {"gateway": {**pair, "client_ca": "ca.pem"}, "client": {**pair, "ca": "ca.pem"}}
    weft = Weft(module_processes, tls=tls, services={"orders": {"tls": {}}})
    port = free_port()
    module_processes.start(*server_command("orders", port), "--tls", folder)
    weft.start("register", "orders", f"127.0.0.1:{port}", "--expose")

    def run(flags, *arguments, stdin=""):
        command = ["grpcurl", *flags, weft.gateway, *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, timeout=PATIENCE, cwd=folder
        )

    wait_for("the route", lambda: "orders.Orders" in run([*TRUST, *IDENTITY], "list").stdout)
    return run


@pytest.mark.parametrize(("method", "count"), [("Unary", 1), ("BidiStream", 5)])
def test_large_messages_pass(grpcurl, method, count):
    orders = [{"lines": [{"product": "tea" * 300_000}]}] * count
    stdin = "\n".join(map(json.dumps, orders))
    result = grpcurl([*TRUST, *IDENTITY, "-d", "@"], f"orders.Orders/{method}", stdin=stdin)
    assert result.returncode == 0, result.stderr
    assert documents(result.stdout) == orders


@pytest.mark.parametrize("flags", [TRUST, IDENTITY, ("-plaintext",)])
def test_a_caller_without_all_three_files_gets_nothing(grpcurl, flags):
    result = grpcurl([*flags, "-connect-timeout", "2"], "list")
    assert result.returncode != 0
    assert not result.stdout
