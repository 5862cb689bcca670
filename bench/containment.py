"""What containment costs: a session under bubblewrap, and a streamed reply through the proxy."""

from __future__ import annotations

import json
import math
import ssl
import statistics
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer

from harness import Bench, Project, Row, milliseconds

EVENTS, PAUSE = 40, 0.05

# Prints the mean milliseconds from the request to each event. Holding the reply back would double it.
CLIENT = """
import ssl, sys, time, urllib.request
context = ssl.create_default_context()
context.load_verify_locations(sys.argv[2])
started = time.perf_counter()
reply = urllib.request.urlopen(sys.argv[1], context=context)
arrivals = [time.perf_counter() - started for line in reply if line.startswith(b"data")]
print(sum(arrivals) / len(arrivals) * 1000)
"""


class SlowStream(BaseHTTPRequestHandler):
    """Answers like a model: one event at a time."""

    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        event = b"data: a few more words\n\n"
        self.send_response(200)
        self.send_header("Content-Length", str(len(event) * EVENTS))
        self.end_headers()
        for _ in range(EVENTS):
            time.sleep(PAUSE)
            self.wfile.write(event)

    def log_message(self, format: str, *args: object) -> None:
        pass


def sessions(bench: Bench) -> Iterator[Row]:
    files = bench.sized(20_000)
    with bench.project(files) as project:

        def run(level: str) -> float:
            took = milliseconds(lambda: project.anvil("run", "mock", "greet", "--sandbox", level))
            project.await_workers()
            return took

        for work, has_spare, runs, target in [
            # A checkout's time varies by far more than the tenth that is being measured.
            (f"A mock session under bubblewrap, {files:,} files, with spares off", False, max(7, bench.runs(21)), 1.1),
            ("The same, from the spare", True, bench.runs(5), math.inf),
        ]:
            project.write(".anvil/config.toml", f"[worktree]\nspare = {str(has_spare).lower()}\n")
            run("worktree")
            pairs = [(run("bubblewrap"), run("worktree")) for _ in range(runs)]
            contained, plain = (statistics.median(times) for times in zip(*pairs, strict=True))
            yield Row(work, contained, "uncontained", plain, "ms", target)


def arrival(project: Project, level: str) -> float:
    name = project.anvil("run", "client", "read", "--sandbox", level)["session"]["name"]
    events = map(json.loads, project.run(project.binary, "sessions", "events", name, "--json").splitlines())
    return next(float(event["data"]["text"]) for event in events if event["type"] == "runtime.observation")


def stream(bench: Bench) -> Row:
    with bench.project() as project, HTTPServer(("127.0.0.1", 0), SlowStream) as server:
        certificate, key = project.top / "server.pem", project.top / "server.key"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=bench -addext subjectAltName=IP:127.0.0.1"
        project.run(*request.split(), "-addext", "basicConstraints=CA:FALSE", "-out", certificate, "-keyout", key)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate, key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        project.env["MODEL_KEY"] = "a-key-for-the-benchmark"
        keys = f"""network = {{ allow = ["127.0.0.1"], authority = {json.dumps(str(certificate))} }}
[[runtime.credentials]]
credential = "MODEL_KEY"
domains = ["127.0.0.1"]
inject = {{ kind = "header", name = "x-api-key" }}"""
        url = f"https://127.0.0.1:{server.server_port}/"
        project.runtime("client", [sys.executable, "-c", CLIENT, url, str(certificate)], keys)
        pairs = [(arrival(project, "bubblewrap"), arrival(project, "worktree")) for _ in range(3)]
        server.shutdown()
    proxied, direct = (statistics.median(times) for times in zip(*pairs, strict=True))
    return Row("Mean arrival of a streamed reply's events, key brokered", proxied, "direct", direct, "ms", 1.1)


def rows(bench: Bench) -> Iterator[Row]:
    yield from sessions(bench)
    yield stream(bench)
