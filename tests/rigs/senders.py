"""What other projects' clients send, written apart from them and from the product."""

import json
import urllib.parse

from rigs.pprof import message, packed

FORM = {"Content-Type": "multipart/form-data; boundary=cut"}


def exchange(collector, method, path, body=None, headers=None, **parameters):
    """For the routes of other projects' protocols. Gives the status and the body."""
    connection = collector.connect()
    try:
        query = f"?{urllib.parse.urlencode(parameters)}" if parameters else ""
        connection.request(method, path + query, body, headers or {})
        answer = connection.getresponse()
        body = answer.read()
    finally:
        connection.close()
    is_json = answer.headers["Content-Type"] == "application/json"
    return answer.status, json.loads(body) if is_json else body


def form(**parts):
    return b"".join(b'--cut\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'
                    % (name.encode(), part) for name, part in parts.items()) + b"--cut--\r\n"


def pprof_of_columns(types, rows, start=0):
    """`types` is {name: unit}, and `rows` has a value of each by function."""
    strings = ["", *types, *types.values(), *rows]
    fields = [(1, message((1, strings.index(name)), (2, strings.index(unit))))
              for name, unit in types.items()]
    for number, (name, values) in enumerate(rows.items(), 1):
        fields += [(2, message((1, number), (2, packed(value % 2**64 for value in values)))),
                   (4, message((1, number), (4, message((1, number))))),
                   (5, message((1, number), (2, strings.index(name))))]
    return message(*fields, *((6, text.encode()) for text in strings), (9, start))


def push(collector, name, *files, ident=b"", **labels):
    """Gives the HTTP status."""
    pairs = [(1, message((1, key.encode()), (2, value.encode())))
             for key, value in ({"__name__": name, "service_name": "cart"} | labels).items()]
    series = message(*pairs, *((2, message((1, file), (2, ident))) for file in files))
    return exchange(collector, "POST", "/push.v1.PusherService/Push", message((1, series)),
                    {"Content-Type": "application/proto"})[0]
