"""What other projects' clients send, written apart from them and from the product."""

import json
import time
import urllib.parse

from rigs.pprof import message, packed

FORM = {"Content-Type": "multipart/form-data; boundary=cut"}
STRINGS = ["", "samples", "count", "cpu", "nanoseconds", "main", "serve", "parse", "do_syscall",
           "profile.frame.type", "thread.name", "serve.c"]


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


def lately():
    """Not a constant: queries look back 15 minutes, and the whole suite takes longer."""
    return time.time_ns() - 60 * 10**9


def export(*samples):
    """In OTLP's JSON. Stack 1 is main;serve with parse inlined, and 2 goes on into the kernel."""
    resource = {"service.name": "cart", "k8s.namespace.name": "shop", "k8s.pod.name": "cart-0",
                "k8s.deployment.name": "cart", "process.command_line": "cart --password=x"}
    return {
        "resourceProfiles": [{
            "resource": {"attributes": [{"key": key, "value": {"stringValue": value}}
                                        for key, value in resource.items()]},
            "scopeProfiles": [{"profiles": [{
                "sampleType": {"typeStrindex": 1, "unitStrindex": 2},
                "periodType": {"typeStrindex": 3, "unitStrindex": 4}, "period": 50_000_000,
                "timeUnixNano": lately(), "samples": samples}]}]}],
        "dictionary": {
            "stringTable": STRINGS, "mappingTable": [{}], "linkTable": [{}],
            "attributeTable": [{}, {"keyStrindex": 9, "value": {"stringValue": "kernel"}},
                               {"keyStrindex": 10, "value": {"stringValue": "worker"}}],
            "functionTable": [{}] + [{"nameStrindex": name} for name in (5, 6, 7, 8)],
            "locationTable": [{}, {"lines": [{"functionIndex": 1}]},
                              {"lines": [{"functionIndex": 3}, {"functionIndex": 2}]},
                              {"lines": [{"functionIndex": 4}], "attributeIndices": [1]}],
            "stackTable": [{}, {"locationIndices": [2, 1]}, {"locationIndices": [3, 2, 1]}]}}
