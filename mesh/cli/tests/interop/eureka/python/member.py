"""Shows over HTTP what py_eureka_client knows. Its one argument is its settings, as JSON."""

import json
import os
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from queue import SimpleQueue

from py_eureka_client import eureka_client

# The client's lock is not safe across threads, so its heartbeat thread does what others ask for.
wishes: SimpleQueue[str] = SimpleQueue()
STOP = "stop"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/name":
            return self.reply("python")
        application = eureka_client.get_client().applications.get_application(self.path.split("/")[-1])
        peers = [
            {"address": f"{peer.hostName}:{peer.port.port}", "metadata": peer.metadata}
            for peer in application.up_instances
        ]
        self.reply(json.dumps(peers))

    def do_POST(self) -> None:
        """Sets its own status, at the path that Spring has for this."""
        status = json.loads(self.rfile.read(int(self.headers["content-length"])))["status"]
        wishes.put(status)
        self.reply("")

    def reply(self, text: str) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def main() -> None:
    settings = json.loads(sys.argv[1])
    server = HTTPServer(("127.0.0.1", settings["port"]), Handler)
    client = eureka_client.init(
        eureka_server=f"http://x:{settings['token']}@{settings['mesh']}/eureka",
        app_name="python",
        instance_host="127.0.0.1",
        instance_ip="127.0.0.1",
        instance_port=settings["port"],
        renewal_interval_in_secs=1,
        duration_in_secs=settings["lease"],
        metadata=settings["metadata"],
    )
    send_heartbeat = client.send_heartbeat

    async def grant_wishes_and_renew() -> None:
        while not wishes.empty():
            if (wish := wishes.get()) == STOP:
                await client.stop()
                os._exit(0)
            await client.status_update(wish)
        await send_heartbeat()

    client.send_heartbeat = grant_wishes_and_renew
    signal.signal(signal.SIGTERM, lambda *_: wishes.put(STOP))
    server.serve_forever()


if __name__ == "__main__":
    main()
