"""As spike.c."""

import sys
import time

held = []


def keep():
    held.append([str(i) * 40 for i in range(100_000)])


def unmap():
    return len([str(i) * 100 for i in range(100_000)])


def export_all():
    for _ in range(1024):
        held.append([{"id": i, "text": str(i) * 200} for i in range(1000)])
        time.sleep(0.001)


for line in sys.stdin:
    globals()[line.strip()]()
    print("done", flush=True)
