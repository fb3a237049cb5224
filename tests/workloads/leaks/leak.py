"""As leak.c, with small objects."""

import gc
import json
import sys
import time


class Session:
    __slots__ = ("token", "earlier")


def scratch():
    return json.loads(json.dumps([{"id": i, "name": f"item-{i}"} for i in range(400)]))


def remember(last, number):
    for i in range(20):
        session = Session()
        session.token, session.earlier = f"session-{number:012}-{i:010}", last
        last = session
    return last


gc.disable()  # its pauses would pass for delays
keep, pause = (int(word) for word in sys.argv[1:])
first = remember(None, 0)
each = 20 * sum(-(-sys.getsizeof(part) // 16) * 16 for part in (first, first.token))
sessions, requests, longest, report, end = None, 0, 0.0, 0.0, time.monotonic() + 120
quickest, slow = 1.0, 0.0
while report < end:
    start = time.monotonic()
    rows = scratch()
    sessions = remember(sessions if keep else None, requests)
    del rows
    requests += 1
    done = time.monotonic()
    longest, quickest = max(longest, done - start), min(quickest, done - start)
    slow += done - start if done - start > 4 * quickest else 0
    if done > report:
        print(done, requests * each, longest, slow, flush=True)
        report, longest = done + 0.1, 0.0
    if pause:
        time.sleep(pause / 1e6)
