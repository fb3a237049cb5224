"""A WSGI program. TROUBLE in the environment says what is wrong with it."""

import json
import os
import socket
import threading
import time

TROUBLE = os.environ.get("TROUBLE", "")
book = threading.Lock()
receipts = []


def ask_bank():
    with socket.create_connection(("127.0.0.1", 5432)) as bank:
        return bank.recv(1)


def reconcile():
    with book:
        ask_bank()


def keep_reconciling():
    while True:
        reconcile()
        time.sleep(0.01)


def post_entry():
    with book:
        return json.dumps([{"entry": n} for n in range(100)]).encode()


def keep_receipt(size):
    receipts.append(b"r" * size)


def write_journal():
    journal = os.open(f"/data/{threading.get_ident()}", os.O_WRONLY | os.O_CREAT)
    for _ in range(50):
        os.pwrite(journal, b"j" * 65536, 0)
        os.fsync(journal)
    os.close(journal)


def application(environ, start_response):
    if TROUBLE == "memory-growth":
        keep_receipt(8000)
    elif TROUBLE == "oom-kill":
        keep_receipt(200_000)
    elif TROUBLE == "disk":
        write_journal()
    start_response("200 OK", [])
    return [post_entry()]


if TROUBLE == "lock":
    threading.Thread(target=keep_reconciling, daemon=True).start()
