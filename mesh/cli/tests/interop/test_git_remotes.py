"""Fetching config from git over real https and ssh."""

import base64
import getpass
import os
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from harness import PATIENCE, Weft, free_port, wait_for
from spring_support import commit_branch, fetch, git, write

PASSWORD = "hunter2 $x'@"


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, timeout=PATIENCE)


def start(processes, **remote: object) -> Weft:
    return Weft(processes, config={"git": {"poll": "200ms", **{k: str(v) for k, v in remote.items()}}})


def serves(weft: Weft, text: str) -> None:
    url = f"http://{weft.mesh}/config/orders-default.yml"
    wait_for(f"{text!r} to be served", lambda: fetch(url).body == text.encode())


def follows(weft: Weft, repository: Path) -> None:
    serves(weft, "a: 1\n")
    write(repository, {"orders.yml": "a: 2\n"})
    git(repository, "commit", "--quiet", "--all", "--message", "second")
    serves(weft, "a: 2\n")


def reports(weft: Weft, cause: str) -> None:
    """The status fails with this cause, and nothing is served."""

    def is_reported() -> bool:
        status = weft.start("config", "status")
        return status.child.wait(PATIENCE) == 1 and cause in status.log.read_text()

    wait_for(f"the status to say {cause!r}", is_reported)
    reply = fetch(f"http://{weft.mesh}/config/orders/default")
    assert (reply.status, b"C0200" in reply.body) == (503, True)


def output_of_all(processes) -> str:
    return "".join(process.log.read_text() for process in processes.started)


@pytest.fixture
def repository(tmp_path):
    folder = tmp_path / "config"
    folder.mkdir()
    git(folder, "init", "--quiet")
    commit_branch(folder, "main", {"orders.yml": "a: 1\n"})
    return folder


def certificate(folder: Path, name: str, *options: object) -> Path:
    """Makes NAME.pem and NAME.key. Without `-CA` among the options, it is an authority."""
    key = [
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-keyout",
        folder / f"{name}.key",
    ]
    run("openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", folder / f"{name}.pem", *options)
    return folder / f"{name}.pem"


@pytest.fixture
def https(tmp_path, repository):
    """`git http-backend` behind TLS, for the user `ada`."""
    authority = certificate(tmp_path, "authority")
    signed = ["-CA", authority, "-CAkey", authority.with_suffix(".key")]
    extensions = ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    own = certificate(tmp_path, "server", *signed, *extensions)
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            requests.append(self.path)
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            if (
                self.headers["authorization"]
                != "Basic " + base64.b64encode(f"ada:{PASSWORD}".encode()).decode()
            ):
                self.wfile.write(b'HTTP/1.0 401 Unauthorized\r\nwww-authenticate: Basic realm="git"\r\n\r\n')
                return
            path, _, query = self.path.partition("?")
            env = {
                "PATH": os.environ["PATH"],
                "GIT_PROJECT_ROOT": str(tmp_path),
                "GIT_HTTP_EXPORT_ALL": "1",
                "GIT_PROTOCOL": self.headers.get("git-protocol", ""),
                "REQUEST_METHOD": self.command,
                "PATH_INFO": path,
                "QUERY_STRING": query,
                "CONTENT_TYPE": self.headers.get("content-type", ""),
            }
            reply = subprocess.check_output(["git", "http-backend"], input=body, env=env)
            head, _, content = reply.partition(b"\r\n\r\n")
            self.wfile.write(b"HTTP/1.0 200 OK\r\n%b\r\ncontent-length: %d\r\n\r\n" % (head, len(content)))
            self.wfile.write(content)

        def do_POST(self) -> None:
            self.do_GET()

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own, own.with_suffix(".key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        uri = f"https://127.0.0.1:{server.server_port}/{repository.name}"
        settings = {"uri": uri, "username": "ada", "password": PASSWORD, "ca_file": authority}
        yield SimpleNamespace(settings=settings, requests=requests)
        server.shutdown()


def ssh_key(path: Path) -> str:
    """Makes it, and gives its public half."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path.with_suffix(".pub").read_text()


@pytest.fixture
def ssh(processes, tmp_path, repository):
    """The settings for an sshd that knows one key. The paths have spaces, as people's do."""
    sshd = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    assert sshd, "sshd is missing: `scripts/check interop` installs it"
    port, key, known_hosts = free_port(), tmp_path / "deploy key", tmp_path / "known hosts"
    known_hosts.write_text(f"[127.0.0.1]:{port} {ssh_key(tmp_path / 'host')}")
    settings = [
        f"ListenAddress 127.0.0.1:{port}",
        f"HostKey {tmp_path / 'host'}",
        f"AuthorizedKeysFile {tmp_path / 'authorized_keys'}",
        "AuthenticationMethods publickey",
        "PidFile none",
        # Anybody may write to a folder above the temporary one.
        "StrictModes no",
    ]
    write(
        tmp_path, {"authorized_keys": f"restrict {ssh_key(key)}", "sshd_config": "\n".join(settings) + "\n"}
    )
    processes.start(sshd, "-D", "-e", "-f", tmp_path / "sshd_config").wait_for_output("Server listening")
    uri = f"ssh://{getpass.getuser()}@127.0.0.1:{port}{repository}"
    return {"uri": uri, "ssh_key": key, "known_hosts": known_hosts}


def test_https_is_fetched_with_a_password_and_a_private_authority(https, processes, repository):
    follows(start(processes, **https.settings), repository)
    assert "/config/git-upload-pack" in https.requests
    assert "hunter2" not in output_of_all(processes)


def test_a_wrong_password_is_reported_and_not_shown(https, processes):
    reports(start(processes, **https.settings | {"password": "hunter3"}), "Authentication failed")
    assert "hunter3" not in output_of_all(processes)


@pytest.mark.parametrize("trusted", ["the system's", "another"])
def test_an_untrusted_certificate_is_reported_and_gets_no_request(https, processes, tmp_path, trusted):
    del https.settings["ca_file"]
    if trusted == "another":
        https.settings["ca_file"] = certificate(tmp_path, "another")
    reports(start(processes, **https.settings), "certificate")
    assert https.requests == []


def test_ssh_is_fetched_with_a_key_from_a_known_host(ssh, processes, repository):
    follows(start(processes, **ssh), repository)


def test_an_unknown_host_is_refused_and_not_remembered(ssh, processes):
    ssh["known_hosts"].write_text("")
    reports(start(processes, **ssh), "Host key verification failed")
    assert ssh["known_hosts"].read_text() == ""


def test_a_host_whose_key_has_changed_is_refused(ssh, processes, tmp_path):
    host = ssh["known_hosts"].read_text().split()[0]
    ssh["known_hosts"].write_text(f"{host} {ssh_key(tmp_path / 'another')}")
    reports(start(processes, **ssh), "HOST IDENTIFICATION HAS CHANGED")


def test_a_key_that_the_host_does_not_know_is_reported(ssh, processes, tmp_path):
    ssh_key(tmp_path / "another")
    reports(start(processes, **ssh | {"ssh_key": tmp_path / "another"}), "Permission denied")
