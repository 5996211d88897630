"""HTTP calls, commands and a certificate."""

import json
import subprocess
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from typing import Any

from harness import PATIENCE, Weft

ROOT = Path(__file__).parents[5]
ECHO = "/demo.v1.EchoService/Echo"


@dataclass
class Reply:
    status: int
    headers: HTTPMessage
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


def fetch(address: str, path: str, body: object = None, **headers: str) -> Reply:
    """A GET, or with a body a POST of JSON."""
    with closing(HTTPConnection(address, timeout=PATIENCE)) as connection:
        if body is None:
            connection.request("GET", path, headers=headers)
        else:
            connection.request("POST", path, json.dumps(body), headers | {"content-type": "application/json"})
        reply = connection.getresponse()
        return Reply(reply.status, reply.headers, reply.read().decode())


def run(weft: Weft, *arguments: object) -> str:
    command = weft.start(*arguments)
    assert command.child.wait(PATIENCE) == 0, command.log.read_text()
    command.stop()
    return command.log.read_text()


def make_certificate(folder: Path) -> tuple[str, str, str]:
    """The files of an authority, of its certificate for 127.0.0.1, and of that one's key."""
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes"
    for arguments in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        "-subj /CN=own -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key"
        " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ):
        subprocess.run([*new.split(), *arguments.split()], cwd=folder, check=True, capture_output=True)
    return str(folder / "ca.pem"), str(folder / "own.pem"), str(folder / "own.key")
