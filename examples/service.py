"""Serve a saved model over HTTP: ``python service.py MODEL [--host HOST] [--port PORT]``.

POST a JSON list of examples to /predict, and get the list of their predictions.
"""

import argparse
import json
from collections.abc import Callable
from http import HTTPStatus
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import margrave as mg

MOST_BYTES = 1_000_000


def make_app(path: str) -> Callable[..., list[bytes]]:
    """Return a WSGI application. Its threads share one model."""
    model = mg.load_predictor(path)

    def app(request: dict[str, Any], start_response: Callable[..., Any]) -> list[bytes]:
        status, result = answer(model, request)
        body = json.dumps(result, default=lambda array: array.tolist()).encode()
        headers = [("Content-Type", "application/json"), ("Allow", "POST")]
        start_response(f"{status.value} {status.phrase}", headers)
        return [body]

    return app


def answer(model: Any, request: dict[str, Any]) -> tuple[HTTPStatus, Any]:
    size = request.get("CONTENT_LENGTH", "")
    if request["PATH_INFO"] != "/predict":
        return HTTPStatus.NOT_FOUND, {"error": "POST to /predict"}
    if request["REQUEST_METHOD"] != "POST":
        return HTTPStatus.METHOD_NOT_ALLOWED, {"error": "POST to /predict"}
    if not size.isdecimal():
        return HTTPStatus.LENGTH_REQUIRED, {"error": "give a Content-Length"}
    if float(size) > MOST_BYTES:
        return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, {"error": f"send at most {MOST_BYTES} bytes"}
    try:
        examples = json.loads(request["wsgi.input"].read(int(size)))
        if not isinstance(examples, list):
            raise TypeError("send a JSON list of examples")
        return HTTPStatus.OK, model.predict(examples)
    except (ValueError, TypeError, RecursionError) as error:  # it says what is wrong, and where
        return HTTPStatus.BAD_REQUEST, {"error": str(error)}


class Server(ThreadingMixIn, WSGIServer):
    daemon_threads, request_queue_size = True, 128


class Handler(WSGIRequestHandler):
    timeout = 30  # seconds, or a silent client would hold its thread for ever


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000, help="0 takes any free port")
    options = parser.parse_args()
    app = make_app(options.model)
    with make_server(options.host, options.port, app, Server, Handler) as server:
        host, port = server.server_address[:2]
        print(f"Serving http://{host}:{port}/predict", flush=True)
        server.serve_forever()
