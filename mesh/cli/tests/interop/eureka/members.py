"""Starts a service on each Eureka client. All answer `/name` and `/peers/SERVICE`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Process, Processes, free_port, is_listening
from spring_support import fetch

TOOLS = Path(__file__).resolve().parents[5] / "target/tools"
CLIENTS = ["spring", "python", "node"]
LEASE_SECONDS = 10


@dataclass
class Member:
    process: Process
    port: int
    grpc_port: int
    metadata: dict[str, str]

    @property
    def address(self) -> str:
        return f"127.0.0.1:{self.port}"

    def is_up(self) -> bool:
        assert self.process.child.poll() is None, self.process.log.read_text()
        return is_listening(self.port)

    def peers(self, service: str) -> dict[str, Any]:
        """The metadata of the instances that its client would call, by address."""
        peers = fetch(f"http://{self.address}/peers/{service}").json()
        return {peer["address"]: peer["metadata"] for peer in peers}


def token_of(client: str) -> str:
    return f"the-secret-of-{client}-in-these-tests"


def start_member(processes: Processes, client: str, mesh: str) -> Member:
    port, grpc_port = free_port(), free_port()
    metadata = {"gRPC_port": str(grpc_port), "version": "v1", "note": f'<{client}> & "more"'}
    token = token_of(client)
    settings = {"port": port, "mesh": mesh, "token": token, "lease": LEASE_SECONDS, "metadata": metadata}
    python = [f"PYTHONPATH={TOOLS / 'eureka-python'}", sys.executable]
    command = {
        "spring": spring_command(port, f"http://x:{token}@{mesh}/eureka/", metadata, processes.folder),
        "python": [*python, Path(__file__).parent / "python/member.py", json.dumps(settings)],
        "node": ["node", TOOLS / "eureka-node/member.js", json.dumps(settings)],
    }[client]
    return Member(processes.start("env", "NO_PROXY=*", "no_proxy=*", *command), port, grpc_port, metadata)


def spring_command(port: int, url: str, metadata: dict[str, str], folder: Path) -> list[Any]:
    settings = {
        "spring.application.name": "spring",
        "server.address": "127.0.0.1",
        "server.port": port,
        "management.endpoints.web.exposure.include": "serviceregistry",
        "eureka.client.service-url.defaultZone": url,
        "eureka.client.registry-fetch-interval-seconds": 1,
        # A slow reply does not make it wait longer before the next request.
        "eureka.client.cache-refresh-executor-exponential-back-off-bound": 1,
        "eureka.client.heartbeat-executor-exponential-back-off-bound": 1,
        "eureka.instance.ip-address": "127.0.0.1",
        "eureka.instance.prefer-ip-address": "true",
        "eureka.instance.lease-renewal-interval-in-seconds": 1,
        "eureka.instance.lease-expiration-duration-in-seconds": LEASE_SECONDS,
        **{f"eureka.instance.metadata-map.{key}": value for key, value in metadata.items()},
    }
    small = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", f"-Djava.io.tmpdir={folder}"]
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return ["java", *small, "-jar", TOOLS / "eureka-spring/member.jar", *flags]
