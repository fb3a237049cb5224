"""A Flask server with two endpoints that share all their code, three to one, and its client.

For ddtrace-run. It prints each request's trace, span and endpoint.
"""

import socket
import threading
from wsgiref.simple_server import WSGIRequestHandler, make_server

from ddtrace.trace import tracer
from flask import Flask, request

app = Flask("shop")


def spin(rounds):
    return sum(each * each for each in range(rounds))


@app.route("/checkout", defaults={"parts": 3})
@app.route("/cart", defaults={"parts": 1})
def handle(parts):
    span = tracer.current_span()
    print(f"{span.trace_id:032x} {span.span_id:016x} {request.path}", flush=True)
    return str(spin(parts * 300_000))


def between_requests():
    spin(40_000)


def ask(address):
    while True:
        for path in (b"/checkout", b"/cart"):
            with socket.create_connection(address) as connection:
                connection.sendall(b"GET %s HTTP/1.0\r\n\r\n" % path)
                connection.makefile("rb").read()


WSGIRequestHandler.log_message = lambda *_: None
server = make_server("127.0.0.1", 0, app)
threading.Thread(target=ask, args=(server.server_address,), daemon=True).start()
server.handle_request()
print("ready", flush=True)
while True:
    server.handle_request()
    between_requests()
