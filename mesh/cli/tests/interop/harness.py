"""Starts programs, waits for conditions, and drives grpcurl."""

import json
import os
import re
import socket
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import grpc

# Generous, since it is only ever spent on a failure.
PATIENCE = 30
T = TypeVar("T")


def wait_for(what: str, condition: Callable[[], T | None], patience: int = PATIENCE) -> T:
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def connect(address: str) -> grpc.Channel:
    return grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])


class Process:
    """A child whose output goes to a file."""

    def __init__(self, command: list[str], log: Path, variables: dict[str, str] | None = None) -> None:
        self.log = log
        # A developer's own mesh, token, zone and collector must not reach the tests.
        env = {name: value for name, value in os.environ.items() if not name.startswith(("WEFT_", "OTEL_"))}
        env |= variables or {}
        with log.open("wb") as output:
            self.child = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, cwd=log.parent, env=env
            )

    def wait_for_output(self, pattern: str) -> re.Match[str]:
        def printed() -> re.Match[str] | None:
            assert self.child.poll() is None, f"{self.child.args!r} ended:\n{self.log.read_text()}"
            return re.search(pattern, self.log.read_text())

        return wait_for(f"{pattern!r} in {self.log}", printed)

    def stop(self) -> int:
        """Asks with SIGTERM, then kills. Gives the exit code."""
        self.child.terminate()
        try:
            self.child.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.child.kill()
        self.child.communicate()
        return self.child.returncode


class Processes:
    """Stops all that it started, the last first."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.started: list[Process] = []

    def start(self, *command: object, variables: dict[str, str] | None = None) -> Process:
        process = Process(
            [str(word) for word in command], self.folder / f"{len(self.started)}.log", variables
        )
        self.started.append(process)
        return process

    def close(self) -> None:
        for process in reversed(self.started):
            if process.child.returncode is None:
                process.stop()
            # pytest shows it when a test fails.
            print(f"--- {process.child.args!r}\n{process.log.read_text()}")


class Weft:
    """`weft up` on ports of the system's choice."""

    def __init__(
        self, processes: Processes, *flags: str, variables: dict[str, str] | None = None, **settings: object
    ) -> None:
        self.processes = processes
        self.binary = Path(os.environ["WEFT_BIN"]).resolve()
        listen = dict.fromkeys(["gateway", "mesh", "admin"], "127.0.0.1:0")
        file = processes.folder / "weft.yaml"
        file.write_text(json.dumps({"listen": listen, **settings}))
        self.process = processes.start(self.binary, "up", "--config", file, *flags, variables=variables)
        self.gateway, self.mesh, self.admin = (
            self.process.wait_for_output(rf"(?m)^ +{port} +(\S+)\n")[1] for port in listen
        )

    def start(self, *arguments: object) -> Process:
        return self.processes.start(self.binary, "--mesh", self.mesh, *arguments)

    def resolve(self, service: str) -> set[str]:
        """The addresses in rotation."""
        method = "weft.discovery.v1.DiscoveryService/Resolve"
        [reply] = call(self.mesh, method, {"service": service})
        return {instance["address"] for instance in reply.get("instances", [])}

    def wait_for_route(self, service: str) -> None:
        wait_for(f"the gateway to list {service}", lambda: service in listed(self.gateway))


def grpcurl(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    command = ["grpcurl", "-plaintext", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)


def output_of(*arguments: str, stdin: str = "") -> str:
    result = grpcurl(*arguments, stdin=stdin)
    assert result.returncode == 0, result.stderr
    return result.stdout


def listed(address: str, *service: str) -> set[str]:
    return set(output_of(address, "list", *service).split())


def described(address: str, *symbol: str) -> str:
    return output_of(address, "describe", *symbol)


def call(address: str, method: str, *requests: object) -> list[Any]:
    return documents(output_of("-d", "@", address, method, stdin="\n".join(map(json.dumps, requests))))


def failing_call(address: str, method: str, request: object, *flags: str) -> tuple[list[Any], Any]:
    """The replies, and the status that followed them."""
    result = grpcurl("-format-error", *flags, "-d", json.dumps(request), address, method)
    assert result.returncode != 0, result.stdout
    assert result.stderr.startswith("{"), result.stderr
    return documents(result.stdout), json.loads(result.stderr)


def documents(text: str) -> list[Any]:
    """grpcurl prints one JSON document after another."""
    found = []
    while text := text.lstrip():
        document, end = json.JSONDecoder().raw_decode(text)
        found.append(document)
        text = text[end:]
    return found
