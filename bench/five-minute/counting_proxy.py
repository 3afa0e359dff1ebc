"""An HTTP proxy on loopback that records the requests to one server, and can delay them."""

import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# These describe one connection, and are not passed on to the next.
HOP_HEADERS = {"connection", "keep-alive", "transfer-encoding"}


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    status: int
    # By `time.monotonic`. A request ends just before its client gets the answer.
    start: float
    end: float


def longest_chain(requests: Iterable[Request]) -> list[Request]:
    """The most requests of which each starts after the one before has ended."""
    chain: list[Request] = []
    for request in sorted(requests, key=lambda request: request.end):
        if not chain or request.start >= chain[-1].end:
            chain.append(request)
    return chain


class CountingProxy(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, upstream_port: int, cleanup: ExitStack) -> None:
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.upstream_port = upstream_port
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.delay_seconds = 0.0
        self.requests: list[Request] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()
        cleanup.callback(self.server_close)
        cleanup.callback(self.shutdown)

    def since(self, start: float) -> list[Request]:
        """The answered requests that started at `start` or later."""
        return [request for request in self.requests if request.start >= start]


class Forwarder(BaseHTTPRequestHandler):
    """Serves one client connection, through one connection of its own."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: CountingProxy

    def handle(self) -> None:
        self.upstream = HTTPConnection("127.0.0.1", self.server.upstream_port)
        try:
            super().handle()
        except (BrokenPipeError, ConnectionResetError):
            pass  # A client that exits leaves its connections like this.
        finally:
            self.upstream.close()

    def forward(self) -> None:
        start = time.monotonic()
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        time.sleep(self.server.delay_seconds)
        # The Host header stays as it is, since S3 requests are signed with it.
        self.upstream.request(self.command, self.path, sent or None, dict(self.headers))
        response = self.upstream.getresponse()
        body = response.read()
        self.server.requests.append(
            Request(self.command, self.path, response.status, start, time.monotonic())
        )
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in HOP_HEADERS:
                self.send_header(name, value)
        if response.getheader("content-length") is None:
            self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
