"""A loopback stand-in for AWS Lambda MicroVMs, built from botocore's model of that API.

The model supplies the routes, and checks every request and every answer. The server prints
its URL, then one JSON line for each call that it accepts.
"""

import json
import re
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import botocore.session
from botocore.validate import ParamValidator

MODEL = botocore.session.get_session().get_service_model("lambda-microvms")
microvms = {}


class Refusal(Exception):
    pass


def route(method, path):
    for name in MODEL.operation_names:
        operation = MODEL.operation_model(name)
        pattern = re.sub(r"\{(\w+)\+?\}", r"(?P<\1>[^/]+)", operation.http["requestUri"])
        match = re.fullmatch(pattern, path)
        if match and operation.http["method"] == method:
            return operation, match.groupdict()
    raise Refusal("ValidationException", f"no operation at {method} {path}")


def check(shape, value):
    report = ParamValidator().validate(value, shape)
    if report.has_errors():
        raise Refusal("ValidationException", report.generate_report())
    # botocore leaves upper bounds to the service.
    for name, member in value.items():
        size = len(member) if isinstance(member, (str, list)) else member
        most = shape.members[name].metadata.get("max")
        if most is not None and isinstance(size, int) and size > most:
            raise Refusal("ValidationException", f"{name} is over {most}")


def act(name, request):
    if name == "RunMicrovm":
        if "absent" in request["imageIdentifier"]:
            raise Refusal("ResourceNotFoundException", "no such image")
        identifier = f"mvm-{len(microvms) + 1}"
        microvms[identifier] = {
            "microvmId": identifier,
            "state": "RUNNING",
            "endpoint": f"https://{identifier}.invalid",
            "imageArn": request["imageIdentifier"],
            "imageVersion": "3",
            "maximumDurationInSeconds": request["maximumDurationInSeconds"],
            "startedAt": int(time.time()),
        }
        return {**microvms[identifier], "state": "PENDING"}
    microvm = microvms.get(request["microvmIdentifier"])
    if microvm is None:
        raise Refusal("ResourceNotFoundException", "no such MicroVM")
    if name == "GetMicrovm":
        return microvm
    if name == "CreateMicrovmAuthToken":
        return {"authToken": {"X-aws-proxy-auth": "a-token"}}
    after = {"SuspendMicrovm": "SUSPENDED", "ResumeMicrovm": "RUNNING", "TerminateMicrovm": "TERMINATED"}
    microvm["state"] = after[name]
    return {}


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {}
        try:
            if f"/{MODEL.signing_name}/aws4_request" not in self.headers.get("Authorization", ""):
                raise Refusal("AccessDeniedException", "not signed for this service")
            operation, request = route(self.command, self.path)
            request |= json.loads(body or "{}")
            check(operation.input_shape, request)
            reply = act(operation.name, request)
            check(operation.output_shape, reply)
            status = operation.http["responseCode"]
            print(json.dumps({"operation": operation.name, "input": request}), flush=True)
        except Refusal as refusal:
            code, message = refusal.args
            status = MODEL.shape_for(code).metadata["error"]["httpStatusCode"]
            reply, headers = {"message": message}, {"x-amzn-ErrorType": code}
        payload = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(payload)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_DELETE = answer

    def log_message(self, *_):
        pass


server = HTTPServer(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
