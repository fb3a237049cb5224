"""Debian 13's RabbitMQ in a container, and a client. Start them in a network of the test's own."""

import socket
import struct

from rigs.erlang import prefix_of, system_of
from rigs.program import wait_for

METHOD, HEADER, BODY = 1, 2, 3
CONNECTION, CHANNEL, QUEUE, BASIC, CONFIRM = 10, 20, 50, 60, 85


def start_rabbitmq(containers, flags=""):
    """By its own script. The container's first process is the VM."""
    def share_network(spec):
        spec["linux"]["namespaces"].remove({"type": "network"})

    prefix = prefix_of("trixie")
    env = {"HOME": "/tmp", "LANG": "C.UTF-8", "RABBITMQ_NODENAME": "rabbit@localhost",
           "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1", "ERL_EPMD_ADDRESS": "127.0.0.1",
           "RABBITMQ_MNESIA_BASE": "/tmp/data", "RABBITMQ_LOG_BASE": "/tmp/log",
           "RUNNING_UNDER_SYSTEMD": "1",  # or the script would stay, as the VM's parent
           "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": flags}
    container = containers.run(["/usr/lib/rabbitmq/bin/rabbitmq-server"],
                               {"/etc/hosts": "/etc/hosts"}, busybox=True, binds=system_of(prefix),
                               env=env, edit=share_network)
    wait_for(lambda: "completed with" in container.log.read_text()
             or container.process.poll() is not None, "RabbitMQ to start", 240)
    assert container.process.poll() is None, container.log.read_text()
    return container


def text(word):
    return bytes([len(word)]) + word.encode()


def frame(kind, channel, payload):
    return struct.pack("!BHI", kind, channel, len(payload)) + payload + b"\xce"


def method(group, number, arguments):
    return frame(METHOD, group != CONNECTION, struct.pack("!HH", group, number) + arguments)


class Client:
    """AMQP 0-9-1. It publishes to a durable queue with confirms, consumes, and acknowledges."""

    def __init__(self, queue):
        self.socket = socket.create_connection(("127.0.0.1", 5672), timeout=120)
        self.answers = self.socket.makefile("rb")
        no_table, ticket, login = bytes(4), bytes(2), b"\0guest\0guest"
        self.ask(b"AMQP\0\0\x09\x01", CONNECTION, 10)
        self.ask(method(CONNECTION, 11, no_table + text("PLAIN") + struct.pack("!I", len(login))
                        + login + text("en_US")), CONNECTION, 30)
        self.ask(method(CONNECTION, 31, struct.pack("!HIH", 1, 131072, 0))
                 + method(CONNECTION, 40, text("/") + bytes(2)), CONNECTION, 41)
        self.ask(method(CHANNEL, 10, text("")), CHANNEL, 11)
        self.ask(method(CONFIRM, 10, b"\0"), CONFIRM, 11)
        self.ask(method(QUEUE, 10, ticket + text(queue) + b"\2" + no_table), QUEUE, 11)
        self.ask(method(BASIC, 20, ticket + text(queue) + text("c") + b"\0" + no_table), BASIC, 21)
        body, persistent = bytes(range(200)), struct.pack("!HB", 0x1000, 2)
        self.message = (method(BASIC, 40, ticket + text("") + text(queue) + b"\0")
                        + frame(HEADER, 1, struct.pack("!HHQ", BASIC, 0, len(body)) + persistent)
                        + frame(BODY, 1, body))
        self.delivered = 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.answers.close()
        self.socket.close()

    def read(self):
        kind, _, size = struct.unpack("!BHI", self.answers.read(7))
        return kind, self.answers.read(size + 1)

    def ask(self, question, *expected):
        self.socket.sendall(question)
        kind, answer = self.read()
        assert (kind, struct.unpack_from("!HH", answer)) == (METHOD, expected), answer

    def relay(self, batches, size=200):
        for _ in range(batches):
            self.socket.sendall(self.message * size)
            wanted = self.delivered + size
            while self.delivered < wanted:
                self.delivered += self.read()[0] == BODY
            self.socket.sendall(method(BASIC, 80, struct.pack("!QB", self.delivered, 1)))
