"""Tests of metrics with Prometheus, and of traces with OpenTelemetry. `scripts/check telemetry` runs them.

By hand they need WEFT_BIN and WEFT_TEST_POSTGRES, and prometheus, promtool and otlp-collector on PATH.
"""

import importlib
import subprocess
import sys
from types import SimpleNamespace

import pytest

from calls import ROOT


@pytest.fixture(scope="session")
def protos(tmp_path_factory):
    """The generated code of the echo service and the queue."""
    out = tmp_path_factory.mktemp("protos")
    files = ["demo/v1/echo.proto", "weft/queue/v1/job.proto", "weft/queue/v1/queue.proto"]
    protoc = [sys.executable, "-m", "grpc_tools.protoc", f"--proto_path={ROOT / 'proto'}"]
    subprocess.run([*protoc, f"--python_out={out}", f"--grpc_python_out={out}", *files], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(out)
        return SimpleNamespace(
            echo=importlib.import_module("demo.v1.echo_pb2"),
            echo_grpc=importlib.import_module("demo.v1.echo_pb2_grpc"),
            queue=importlib.import_module("weft.queue.v1.queue_pb2"),
            queue_grpc=importlib.import_module("weft.queue.v1.queue_pb2_grpc"),
        )
