"""Shows over HTTP what py_eureka_client knows. Its one argument is its settings, as JSON."""

import asyncio
import json
import signal
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

from py_eureka_client import eureka_client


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
        asyncio.run(eureka_client.get_client().status_update(status))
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
    eureka_client.init(
        eureka_server=f"http://x:{settings['token']}@{settings['mesh']}/eureka",
        app_name="python",
        instance_host="127.0.0.1",
        instance_ip="127.0.0.1",
        instance_port=settings["port"],
        renewal_interval_in_secs=1,
        duration_in_secs=settings["lease"],
        metadata=settings["metadata"],
    )
    # The client deregisters when the interpreter exits.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server.serve_forever()


if __name__ == "__main__":
    main()
