"""Tests of the `weft` binary against other people's gRPC software. `scripts/check interop` runs them.

By hand they need WEFT_BIN, and grpcurl, grpc-interop-client and grpc-interop-server on PATH.
"""

import importlib
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import Processes, Weft

HERE = Path(__file__).parent


@pytest.fixture
def processes(tmp_path):
    with closing(Processes(tmp_path)) as processes:
        yield processes


@pytest.fixture(scope="module")
def module_processes(tmp_path_factory):
    with closing(Processes(tmp_path_factory.mktemp("module"))) as processes:
        yield processes


@pytest.fixture
def weft(processes):
    return Weft(processes)


@pytest.fixture(scope="session")
def stubs(tmp_path_factory):
    """The folder of generated code for each folder of protos."""
    folders = {}
    for protos in (HERE / "protos").iterdir():
        out = folders[protos.name] = tmp_path_factory.mktemp(protos.name)
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={protos}"]
        outputs = [f"--python_out={out}", f"--grpc_python_out={out}"]
        subprocess.run([*protoc, *outputs, *protos.glob("*.proto")], check=True)
    return folders


@pytest.fixture(scope="session")
def server_command(stubs):
    def command(protos, port, *, files=("service",), health=True):
        flags = ["--health"] if health else []
        return [sys.executable, HERE / "server.py", "--stubs", stubs[protos], "--port", port, *flags, *files]

    return command


@pytest.fixture(scope="session")
def orders(stubs):
    """The generated client. That of stock has the same file names, so one process cannot load both."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(stubs["orders"])
        return SimpleNamespace(
            Order=importlib.import_module("service_pb2").Order,
            Stub=importlib.import_module("service_pb2_grpc").OrdersStub,
        )
