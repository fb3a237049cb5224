"""Pushes as Alloy and the SDKs make them, and cumulative ones."""

import base64
import json
import time

import pytest
from rigs.clients import client
from rigs.pprof import pprof_of
from rigs.senders import FORM, form, pprof_of_columns, push

HEAP = {"alloc_objects": "count", "alloc_space": "bytes", "inuse_space": "bytes"}
LOCKS = {"contentions": "count", "delay": "nanoseconds"}


def heap(start=0, **allocated):
    """Each function has allocated so many objects of 8 bytes, and holds 64 bytes."""
    return pprof_of_columns(HEAP, {name: (n, 8 * n, 64) for name, n in allocated.items()}, start)


def objects(collector, **more):
    found = collector.folded(event="alloc_objects", **more)
    assert collector.folded(event="alloc_space", **more) == {k: 8 * n for k, n in found.items()}
    return found


def total(collector, **asked):
    return collector.get("tree", until="now+1m", **asked)["summary"]["total"]


def test_cumulative_allocations_count_by_their_differences(fleet):
    collector = fleet.collector()
    for allocated, expected in [
            ({"a": 1000}, {}),  # over a time that nobody knows
            ({"a": 1010, "b": 5}, {"a": 10, "b": 5}),
            ({"a": 1010, "b": 5}, {"a": 10, "b": 5}),  # a retry
            ({"a": 1000}, {"a": 10, "b": 5}),  # a late one
            ({"a": 1011, "b": 5}, {"a": 11, "b": 5}),
            ({"a": 3, "b": 900}, {"a": 11, "b": 5}),  # a restart, though b has risen
            ({"a": 4, "b": 902}, {"a": 12, "b": 7}),
            ({"c": 5000}, {"a": 12, "b": 7}),  # a restart, though nothing has fallen
            ({"c": 5001}, {"a": 12, "b": 7, "c": 1})]:
        assert push(collector, "memory", heap(**allocated)) == 200
        assert objects(collector) == expected, allocated
        assert collector.folded(event="inuse_space"), "snapshots are stored from the first on"


def test_the_heap_profiles_of_a_go_process(fleet):
    collector, heaps = fleet.collector(), client("heaps")
    for each in heaps:
        assert push(collector, "memory", base64.b64decode(each["file"])) == 200
    for event in ("alloc_objects", "alloc_space"):
        added = heaps[-1]["totals"][event] - heaps[0]["totals"][event]
        assert total(collector, event=event) == added > 0


def test_senders_and_their_processes_keep_their_own_baselines(fleet):
    collector = fleet.collector()
    for turn in range(4):
        assert push(collector, "memory", heap(a=9000 + turn), pod="one") == 200
        assert push(collector, "memory", heap(a=100 + 10 * turn), pod="two") == 200
        for start in (5000, 100):  # two workers with the same labels
            assert push(collector, "memory", heap(a=start + turn), pod="three") == 200
    assert objects(collector, group_by="pod") == {"one;a": 3, "two;a": 30, "three;a": 6}


def test_a_refused_push_does_not_move_the_baseline(fleet):
    collector = fleet.collector()
    assert push(collector, "memory", heap(a=100), heap(a=101)) == 200
    assert push(collector, "memory", heap(a=110), heap(a=120)[:-9]) == 400
    assert push(collector, "memory", heap(time.time_ns() + 86400 * 10**9, a=115)) == 400
    assert push(collector, "memory", heap(a=120)) == 200
    assert objects(collector) == {"a": 20}


def test_a_service_that_fills_the_baselines_harms_no_other(fleet):
    collector = fleet.collector("--memory-limit", "128M")  # of which they get 4 MiB
    wide = {f"f{i}": 1 for i in range(2000)}  # 64,512 bytes
    before, after = heap(**wide), heap(**wide | {"f0": 3})

    def dropped(reason):
        return collector.metric(f'brazier_collector_dropped_baselines_total{{reason="{reason}"}}')

    assert {push(collector, "memory", before, pod=f"p{i}") for i in range(67)} == {200}
    assert dropped("no room") == 2
    assert collector.folded(event="inuse_space", query='{pod="p66"}').total() == 2000 * 64
    for file in (before, after):
        assert push(collector, "memory", file, service_name="shop", pod="shop-0") == 200
    assert dropped("evicted") == 1
    for pod in ("p0", "p1", "p64", "p66"):  # p0 was the oldest
        assert push(collector, "memory", after, pod=pod) == 200
    assert objects(collector, group_by="pod") == {"shop-0;f0": 2, "p1;f0": 2, "p64;f0": 2}

    # One that has a baseline may grow, at its own service's cost.
    wider = heap(**wide | {f"g{i}": 1 for i in range(100)} | {"f0": 3})
    assert push(collector, "memory", wider, pod="p1") == 200
    assert (dropped("evicted"), dropped("no room")) == (2, 4)
    assert objects(collector, query='{pod="p1"}').total() == 102


@pytest.mark.parametrize("name, types, labels, events", [
    ("memory", {"alloc_samples": "count", "alloc_size": "bytes"}, {"spy_name": "dotnetspy"},
     ("alloc_samples", "alloc_size")),
    ("memory", {"alloc_objects": "count", "alloc_space": "bytes"}, {"__delta__": "false"},
     ("alloc_objects", "alloc_space")),
    ("godeltaprof_memory", {"alloc_objects": "count", "alloc_space": "bytes"}, {},
     ("alloc_objects", "alloc_space")),
    ("godeltaprof_block", LOCKS, {}, ("block_count", "block_duration")),
    ("mutex", LOCKS, {"__delta__": "false"}, ("mutex_count", "mutex_duration"))])
def test_differences_count_as_they_come(fleet, name, types, labels, events):
    collector = fleet.collector()
    for rows in ({"a": (2, 16)}, {"a": (3, 24), "restarted": (-7, -56)}):
        assert push(collector, name, pprof_of_columns(types, rows), **labels) == 200
    assert [total(collector, event=event) for event in events] == [5, 40]


def test_locks_are_cumulative_if_they_say_so(fleet):
    collector = fleet.collector()
    for count in (50, 53):
        file = pprof_of_columns(LOCKS, {"a": (count, 1000 * count)})
        assert push(collector, "mutex", file, __delta__="true") == 200
    assert collector.folded(event="mutex_count") == {"a": 3}


def test_a_form_gives_its_previous_profile_or_says_that_it_is_cumulative(fleet):
    collector = fleet.collector()
    collector.post("/ingest", form(profile=heap(a=7, b=1), prev_profile=heap(a=5)), headers=FORM,
                   name="cart")
    collector.post("/ingest", form(profile=heap(a=2, b=9), prev_profile=heap(a=5)), headers=FORM,
                   name="cart")
    assert objects(collector) == {"a": 2, "b": 1}
    config = json.dumps({"sent": {"cumulative": True}}).encode()
    for sent in (500, 504):
        file = pprof_of("sent", "bytes", {"a": sent})
        collector.post("/ingest", form(profile=file, sample_type_config=config), headers=FORM,
                       name="cart")
    assert collector.folded(event="sent") == {"a": 4}


def test_a_retried_push_counts_once(fleet):
    collector, start = fleet.collector(), int(time.time()) * 10**9 + 1
    files = [pprof_of_columns({"cpu": "nanoseconds"}, {"a": (1000,)}, start + n) for n in (0, 0, 1)]
    for file in files:
        assert push(collector, "process_cpu", file, pod="one") == 200
        assert push(collector, "process_cpu", file, pod="two") == 200
        collector.post("/ingest", file, name="cart{pod=sdk}", spyName="gospy")
        collector.post("/ingest", file, name="cart{pod=person}")
    totals = {pod: total(collector, query=f'{{pod="{pod}"}}')
              for pod in ("one", "two", "sdk", "person")}
    assert totals == {"one": 2000, "two": 2000, "sdk": 2000, "person": 3000}


def test_workers_that_round_their_time_may_send_equal_files(fleet):
    collector, start = fleet.collector(), int(time.time()) // 10 * 10**10
    file = pprof_of_columns({"cpu": "nanoseconds"}, {"a": (1000,)}, start)
    for ident, expected in [(b"", 1000), (b"", 2000), (b"a", 3000), (b"b", 4000), (b"a", 4000)]:
        assert push(collector, "process_cpu", file, ident=ident) == 200
        assert total(collector) == expected


def test_any_name_of_a_tag_is_taken(fleet):
    collector = fleet.collector()
    file = pprof_of("sent", "count", {"a": 1}, **{"thread name": "main"})
    collector.post("/ingest", file, name="cart{http-route=/pay}")
    assert push(collector, "sent", file, **{"http-route": "/pay", "5xx": "no"}) == 200
    for query in ('{"http-route"="/pay","thread name"="main"}', '{http_route="/pay"}'):
        assert collector.folded(event="sent", query=query) == {"a": 2}
    capture = collector.post("uploads", file, 201)["id"]
    assert collector.folded(capture=capture, query='{thread_name="main"}') == {"a": 1}
