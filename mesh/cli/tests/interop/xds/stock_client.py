"""Drives the programs in clients/, which use nothing but their language's gRPC library.

Each reads lines of `TARGET METHOD [HEADER VALUE]...`, and begins one unary call for each without waiting
for the others. When a call ends it prints the status code, and then the reply or the error's message.
"""

import os
import queue
import subprocess
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import grpc

from harness import PATIENCE, wait_for

BUILT = Path(__file__).resolve().parents[5] / "target/tools/xds"
# These programs live for seconds, so a quick start matters more than speed.
JAVA = ["java", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
COMMANDS = {
    "go": [f"{BUILT}/go/client"],
    "java": [*JAVA, "-cp", f"{BUILT}/java/target/client.jar", "weft.interop.XdsClient"],
    "python": [sys.executable, f"{Path(__file__).parent}/clients/python/client.py"],
    "node": ["node", f"{BUILT}/node/client.js"],
}
STATUSES = {str(code.value[0]): code.name for code in grpc.StatusCode}


class StockClient:
    """The outcome of a call is the name of the backend that answered, or that of the status."""

    def __init__(self, language: str, bootstrap: Path) -> None:
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        self.child = subprocess.Popen(
            COMMANDS[language],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**env, "GRPC_XDS_BOOTSTRAP": str(bootstrap)},
            text=True,
            bufsize=1,
        )
        self.lines: queue.Queue[str] = queue.Queue()
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self) -> None:
        assert self.child.stdout
        for line in self.child.stdout:
            self.lines.put(line.strip())

    def begin(self, service: str, count: int = 1, method: str = "Create", **headers: str) -> None:
        assert self.child.stdin
        words = [f"xds:///{service}", f"/shop.Orders/{method}", *sum(headers.items(), ())]
        self.child.stdin.write(f"{' '.join(words)}\n" * count)

    def outcomes(self, count: int) -> Counter[str]:
        found: Counter[str] = Counter()
        for _ in range(count):
            code, text = self.lines.get(timeout=4 * PATIENCE).split(" ", 1)
            if code != "0":
                # pytest shows it when a test fails.
                print(STATUSES[code], text)
            found[text if code == "0" else STATUSES[code]] += 1
        return found

    def call(self, service: str, count: int = 1, method: str = "Create", **headers: str) -> Counter[str]:
        self.begin(service, count, method, **headers)
        return self.outcomes(count)

    def settles_on(self, service: str, *outcomes: str, method: str = "Create", **headers: str) -> None:
        """Waits until a round of calls has these outcomes and no other."""
        wait_for(
            f"calls to end in {outcomes}", lambda: {*self.call(service, 40, method, **headers)} == {*outcomes}
        )

    @contextmanager
    def traffic(self, service: str) -> Iterator["Traffic"]:
        """Calls all the while, and demands that no call fails."""
        traffic = Traffic(self, service)
        with ThreadPoolExecutor(1) as thread:
            running = thread.submit(traffic.run)
            try:
                yield traffic
            finally:
                traffic.done.set()
                running.result()
        assert not Counter(traffic.outcomes).keys() & STATUSES.values(), Counter(traffic.outcomes)

    def close(self) -> None:
        self.child.kill()
        self.reader.join()
        self.child.communicate("")


class Traffic:
    def __init__(self, client: StockClient, service: str) -> None:
        self.client, self.service = client, service
        self.outcomes: list[str] = []
        self.done = threading.Event()

    def run(self) -> None:
        while not self.done.wait(0.002):
            self.outcomes.extend(self.client.call(self.service, 4).elements())

    def settles_on(self, *backends: str) -> None:
        """Waits until the latest calls, all made from now on, have reached these backends and no other."""
        start = len(self.outcomes)

        def has_settled() -> bool:
            latest = self.outcomes[start:][-100:]
            return len(latest) == 100 and {*latest} == {*backends}

        wait_for(f"calls to reach {backends}", has_settled)
