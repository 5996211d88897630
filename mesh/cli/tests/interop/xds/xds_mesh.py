"""A mesh that requires tokens, with backends and stock clients around it."""

import json
import os
import re
import subprocess
import uuid
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

from backend import Backend
from harness import PATIENCE, Process, Processes, wait_for
from stock_client import StockClient

ADMIN_TOKEN = "the-tests-admin-secret"
PAIR = {"cert": "own.pem", "key": "own.key"}
RELOADED = "reloaded the settings"


class Mesh(ExitStack):
    def __init__(self, folder: Path, tls: dict[str, str] | None = None) -> None:
        super().__init__()
        self.folder, self.binary = folder, Path(os.environ["WEFT_BIN"]).resolve()
        self.processes = self.enter_context(closing(Processes(folder)))
        make_certificates(folder)
        self.scheme = "https://" if tls else ""
        self.tls = {"client": {**PAIR, "ca": "ca.pem"}} | ({"mesh": tls} if tls else {})
        self.address = "127.0.0.1:0"
        self.policies: dict[str, object] = {}
        self.start()

    def write_settings(self) -> None:
        settings = {
            "listen": {"mesh": self.address, "admin": "127.0.0.1:0"},
            "require_tokens": True,
            "tokens": [{"name": "root", "kind": "admin", "secret": ADMIN_TOKEN}],
            "tls": self.tls,
            "services": self.policies,
        }
        (self.folder / "draft").write_text(json.dumps(settings))
        (self.folder / "draft").replace(self.folder / "weft.yaml")

    def start(self) -> None:
        """After the first time, on the same port and data."""
        self.write_settings()
        self.process = self.processes.start(self.binary, "up", "--only", "discovery,admin")
        self.address, self.admin = self.process.wait_for_output(r" mesh +(\S+)\n +admin +(\S+)\n").groups()

    def set_policy(self, service: str, **policy: object) -> None:
        reloads = self.log().count(RELOADED)
        self.policies[service] = policy
        self.write_settings()
        wait_for("the settings to be read", lambda: self.log().count(RELOADED) > reloads)

    def log(self) -> str:
        return self.process.log.read_text()

    def refused_streams(self) -> int:
        with closing(HTTPConnection(self.admin, timeout=PATIENCE)) as connection:
            connection.request("GET", "/metrics", headers={"authorization": f"Bearer {ADMIN_TOKEN}"})
            metrics = connection.getresponse().read().decode()
        return sum(
            map(int, re.findall(r'(?i)StreamAggregatedResources",code="unauthenticated"} (\d+)', metrics))
        )

    def command(self, *arguments: str) -> list[str]:
        files = ["WEFT_TLS_CA=ca.pem", "WEFT_TLS_CERT=own.pem", "WEFT_TLS_KEY=own.key"]
        variables = [
            f"WEFT_MESH={self.scheme}{self.address}",
            f"WEFT_TOKEN={ADMIN_TOKEN}",
            "WEFT_ZONE=",
            *files,
        ]
        return ["env", *variables, str(self.binary), *arguments]

    def run(self, *arguments: str) -> str:
        return subprocess.check_output(self.command(*arguments), cwd=self.folder, text=True, timeout=PATIENCE)

    def bootstrap(self, *flags: str) -> Path:
        file = self.folder / f"{uuid.uuid4()}.json"
        file.write_text(self.run("xds-bootstrap", *flags))
        return file

    def client(self, language: str, *flags: str) -> StockClient:
        return StockClient(language, self.bootstrap(*flags))


class Service(ExitStack):
    """One test's own service."""

    def __init__(self, mesh: Mesh) -> None:
        super().__init__()
        self.mesh, self.name = mesh, f"orders-{uuid.uuid4().hex[:8]}"
        self.registrations: dict[str, Process] = {}

    def set_policy(self, **policy: object) -> None:
        self.mesh.set_policy(self.name, **policy)

    def join(self, name: str, *flags: str, host: str = "127.0.0.1", has_tls: bool = False) -> Backend:
        backend = Backend(name, self.mesh.folder if has_tls else None)
        self.callback(backend.stop)
        register = self.mesh.command("register", self.name, f"{host}:{backend.port}", "--lease", "2m", *flags)
        self.registrations[name] = self.mesh.processes.start(*register)
        self.callback(self.leave, name)
        return backend

    def wait_until_serving(self) -> None:
        row = rf"(?m)^{self.name} +[1-9]"
        wait_for("an instance to serve", lambda: re.search(row, self.mesh.run("services")))

    def leave(self, name: str) -> None:
        """Its server goes on, so only the registry can have told a client."""
        if registration := self.registrations.pop(name, None):
            registration.stop()


def make_certificates(folder: Path) -> None:
    key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for arguments in (
        f"{key} -subj /CN=ca -keyout ca.key -out ca.pem",
        f"{key} -subj /CN=own -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:orders.internal",
    ):
        subprocess.run(
            ["openssl", "req", "-x509", *arguments.split()], cwd=folder, check=True, capture_output=True
        )
