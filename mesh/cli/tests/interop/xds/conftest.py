"""Tests of xDS with the stock clients of four languages. `scripts/check xds` builds those and runs them."""

from contextlib import closing

import pytest

from stock_client import COMMANDS
from xds_mesh import Mesh, Service


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """On a busy machine a JVM takes a minute to reach the mesh."""
    monkeypatch.setattr("harness.PATIENCE", 120)


@pytest.fixture(scope="session", params=COMMANDS)
def language(request):
    return request.param


@pytest.fixture(scope="session")
def mesh(tmp_path_factory):
    with Mesh(tmp_path_factory.mktemp("mesh")) as mesh:
        yield mesh


@pytest.fixture(scope="session")
def client(mesh, language):
    with closing(mesh.client(language, "--zone", "east")) as client:
        yield client


@pytest.fixture
def service(mesh):
    start = len(mesh.log())
    with Service(mesh) as service:
        yield service
    assert "rejected an update" not in mesh.log()[start:]
