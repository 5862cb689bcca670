"""Bedrock's Converse on loopback, built from the API model that botocore carries.

Usage: bedrock_server.py REPLIES.json REQUESTS.jsonl

It prints its URL. A request must have the model's method and path, a valid signature and a body
that fits the input shape. It gets the next reply, which must fit the output shape, or be
`{"error": NAME}` for one of the operation's errors. The last reply repeats.
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.validate import ParamValidator

SERVICE = botocore.session.Session().get_service_model("bedrock-runtime")
CONVERSE = SERVICE.operation_model("Converse")
ROUTE = re.compile(CONVERSE.http["requestUri"].replace("{modelId}", "([^/]+)"))
KEYS = Credentials("dummy-id", "dummy-secret")
REPLIES: list[dict[str, Any]] = json.loads(Path(sys.argv[1]).read_text())


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers["Content-Length"]))
        route, region = ROUTE.fullmatch(self.path), self.signed_region(raw)
        if route is None or region is None:
            return self.fail("AccessDeniedException", "wrong path or signature")
        request = json.loads(raw) | {"modelId": unquote(route[1])}
        with open(sys.argv[2], "a") as log:
            print(json.dumps({"region": region, "body": request}), file=log)
        reply = REPLIES.pop(0) if len(REPLIES) > 1 else REPLIES[0]
        if "error" in reply:
            return self.fail(reply["error"], "scripted")
        for value, shape in (request, CONVERSE.input_shape), (reply, CONVERSE.output_shape):
            report = ParamValidator().validate(value, shape)
            if report.has_errors():
                return self.fail("ValidationException", report.generate_report())
        self.send(200, reply)

    def signed_region(self, body: bytes) -> str | None:
        claim = re.search(r"/\d+/([^/]+)/.*SignedHeaders=([^,]+), Signature=(\w+)", self.headers["Authorization"])
        if claim is None:
            return None
        headers = {name: self.headers[name] for name in claim[2].split(";")}
        request = AWSRequest("POST", f"http://{self.headers['Host']}{self.path}", headers, body)
        request.context["timestamp"] = self.headers["X-Amz-Date"]
        signer = SigV4Auth(KEYS, SERVICE.signing_name, claim[1])
        signature = signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request)
        return claim[1] if signature == claim[3] else None

    def fail(self, name: str, message: str) -> None:
        shape = next(shape for shape in CONVERSE.error_shapes if shape.name == name)
        self.send(shape.metadata["error"]["httpStatusCode"], {"__type": name, "message": message})

    def send(self, status: int, body: dict[str, Any]) -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)


server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
