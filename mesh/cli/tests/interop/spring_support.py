"""Starts the Spring programs that `scripts/check interop` builds, and speaks HTTP and git."""

import json
import os
import subprocess
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from harness import PATIENCE, Process, Processes

JARS = Path(__file__).resolve().parents[4] / "target/tools/spring"
KEY = "a key for the tests"


def start_jar(processes: Processes, name: str, settings: Mapping[str, object]) -> Process:
    jar = JARS / f"{name}.jar"
    assert jar.exists(), f"{jar} is missing: `scripts/check interop` builds it"
    # These programs live for seconds, so a quick start matters more than speed.
    small = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    settings = {"server.address": "127.0.0.1", "server.port": 0, **settings}
    flags = [f"--{key}={value}" for key, value in settings.items()]
    return processes.start("java", *small, f"-Djava.io.tmpdir={processes.folder}", "-jar", jar, *flags)


def address_of(program: Process) -> str:
    """Waits until it has started."""
    port = program.wait_for_output(r"(?s)Tomcat started on port (\d+) .*Started \w+ in")[1]
    return f"127.0.0.1:{port}"


@dataclass
class Reply:
    status: int
    media_type: str
    body: bytes

    def text(self) -> str:
        assert self.status == 200, self
        return self.body.decode()

    def json(self) -> Any:
        return json.loads(self.text())


def fetch(url: str, headers: Mapping[str, str] | None = None, body: str | None = None) -> Reply:
    """A POST if there is a body. Unlike urllib, it uses no proxy and gives errors as replies."""
    host = urlsplit(url).netloc
    with closing(HTTPConnection(host, timeout=PATIENCE)) as connection:
        method, data = ("GET", None) if body is None else ("POST", body.encode())
        connection.request(method, url.removeprefix(f"http://{host}"), data, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers.get_content_type(), response.read())


def write(folder: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def git(repository: Path, *arguments: str) -> str:
    # A developer's own hooks, signing and line endings must not reach the tests.
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", str(repository), *author, *arguments]
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def commit_branch(repository: Path, branch: str, files: Mapping[str, str]) -> None:
    """Makes a branch that holds only these files."""
    git(repository, "switch", "--quiet", "--orphan", branch)
    write(repository, files)
    git(repository, "add", "--all")
    git(repository, "commit", "--quiet", "--message", branch)
