"""Flight recordings of real JVMs, beside the JDK's own reading of them."""

import gzip
import re
from collections import Counter

import pytest

from rigs import jfr
from rigs.java import NEWEST, async_profiler
from rigs.needs import MATRIX, ROOT, matrix_only
from rigs.program import brazier

SAVED = ROOT / "tests/fixtures/profiles/async-profiler.jfr"
START = "-XX:StartFlightRecording=settings=profile,filename="
TYPES = ("ExecutionSample", "CPUTimeSample", "NativeMethodSample", "WallClockSample", "ThreadPark",
         "JavaMonitorEnter", "ObjectAllocationSample", "ObjectAllocationInNewTLAB",
         "ObjectAllocationOutsideTLAB")
JAVA_METHOD = re.compile(r"(Recorded|java|jdk|sun|com)[\w$.-]*\.[\w$<>]+")


def fold(*arguments, **options):
    lines = brazier("fold", *arguments, text=False, **options).stdout.decode().splitlines()
    return {stack: int(count) for stack, _, count in (line.rpartition(" ") for line in lines)}


def ours(path, event):
    sums = Counter()
    for stack, count in fold(path, "-e", event, "--group-by", "none").items():
        names = (re.sub(r"_\[[ijk]\]$", "", name) for name in stack.split(";"))
        sums[tuple(name for name in names
                   if JAVA_METHOD.fullmatch(name) and "$Lambda" not in name)] += count
    return sums


def check_totals(path, wall_microseconds=0):
    """Every stack of every event has the total that `jfr` gives it. Gives the events."""
    found = jfr.events(path, *TYPES)
    buffers = found["ObjectAllocationInNewTLAB"] + found["ObjectAllocationOutsideTLAB"]
    locks, parks = found["JavaMonitorEnter"], []
    for park in found["ThreadPark"]:
        is_lock = "ReentrantLock" in (park["parkedClass"] or {"name": ""})["name"]
        (locks if is_lock else parks).append(park)
    exact = {
        "cpu": jfr.totals(found["ExecutionSample"]),
        "native": jfr.totals(found["NativeMethodSample"]),
        "wall": jfr.totals(found["WallClockSample"], lambda e: e["samples"] * wall_microseconds),
        "alloc_space": jfr.totals(buffers, lambda e: e.get("tlabSize") or e["allocationSize"])
        or jfr.totals(found["ObjectAllocationSample"], lambda e: e["weight"])}
    # The tool divides by a whole number of ticks a nanosecond, which is right for 1 GHz.
    timed = {
        "cpu-time": jfr.totals(found["CPUTimeSample"],
                               lambda e: jfr.nanoseconds(e["samplingPeriod"])),
        "mutex_duration": jfr.totals(locks, lambda e: jfr.nanoseconds(e["duration"])),
        "block_duration": jfr.totals(parks, lambda e: jfr.nanoseconds(e["duration"]))}
    wanted = {event: sums for event, sums in (exact | timed).items() if sums}
    assert {event: ours(path, event) for event in wanted} == wanted
    return set(wanted)


@pytest.fixture(scope="module", params=(8, 11, 17, 21, NEWEST) if MATRIX else (NEWEST,))
def recording(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("jfr") / "jdk.jfr"
    cpu_time = ",jdk.CPUTimeSample#enabled=true" if request.param >= 25 else ""
    jfr.record(request.param, f"{START}{path}{cpu_time}")
    return path


def test_totals_equal_the_jdks(recording):
    assert check_totals(recording) >= {"cpu", "alloc_space", "mutex_duration"}


def test_samples_have_their_period_thread_time_and_class(recording):
    text = brazier("convert", recording, "-e", "cpu", "--format", "perf-script").stdout
    heads = re.findall(r"^main +\d+/(\d+) +([\d.]+): +(\d+) cpu-clock:", text, re.M)
    assert {period for _, _, period in heads} == {"10000000"} and int(heads[0][0]) > 0
    assert all(0 < recording.stat().st_mtime + 1 - float(time) < 600 for _, time, _ in heads)
    classes = Counter()
    for stack, count in fold(recording, "-e", "alloc_space", "--group-by", "class").items():
        classes[stack.split(";")[0]] += count if "Recorded.allocate" in stack else 0
    assert classes.most_common(1)[0][0] == "long[]"
    waits = fold(recording, "-e", "mutex_duration")
    assert any(re.match(r"kö-\d;.*;Recorded\$\$Lambda\.run.*Recorded.holdLock", s) for s in waits)


def test_a_truncated_stack_is_marked(recording):
    """JFR keeps 64 frames, and the workload recurses 100 deep."""
    stacks = [stack.split(";")[1:] for stack in fold(recording, "-e", "cpu")]
    assert {stack[0] for stack in stacks if len(stack) > 64} == {"[incomplete: stack too deep]"}


def test_async_profilers_totals_equal_the_jdks():
    assert check_totals(SAVED, 200_000) == {"cpu", "wall", "alloc_space", "mutex_duration"}
    assert any(stack.endswith(";[sleeping]") for stack in fold(SAVED, "-e", "wall"))


def test_chunks_add_up_through_gzip_and_a_pipe(recording):
    """Each chunk has its own keys, and each recorder its own settings."""
    parts = [recording, SAVED, recording]
    whole = gzip.compress(b"".join(path.read_bytes() for path in parts), 1)
    for event in ("cpu", "alloc_space"):
        wanted = sum((Counter(fold(path, "-e", event)) for path in parts), Counter())
        assert fold("-e", event, input=whole) == wanted


def test_a_file_that_is_cut_short_gives_its_whole_chunks():
    chunk = SAVED.read_bytes()
    for rest in (chunk[:30], chunk[:len(chunk) // 2]):
        run = brazier("fold", "-e", "cpu", input=chunk + rest, text=False)
        assert run.stdout == brazier("fold", "-e", "cpu", SAVED, text=False).stdout
        assert re.search(b"cut short|unfinished", run.stderr)
        assert b"cut short" in brazier("fold", input=rest, text=False, status=1).stderr


@matrix_only
def test_a_recording_that_the_jvm_split_into_chunks(tmp_path):
    path = tmp_path / "a.jfr"
    jfr.record(17, "-XX:FlightRecorderOptions=maxchunksize=1m,memorysize=1m",
               f"{START}{path},jdk.ObjectAllocationInNewTLAB#enabled=true",
               "-XX:TLABSize=16k", "-XX:-ResizeTLAB", milliseconds=4000)
    assert path.read_bytes().count(b"FLR\0\0\2") > 1
    assert check_totals(path) >= {"cpu", "alloc_space"}


@matrix_only
@pytest.mark.parametrize("options, events", [
    ("event=cpu,alloc,lock,wall=20ms", {"cpu", "wall", "alloc_space", "mutex_duration"}),
    ("event=wall,interval=20ms", {"wall"}), ("event=itimer", {"cpu"})])
def test_async_profiler_live(tmp_path, options, events):
    path = tmp_path / "a.jfr"
    jfr.record(21, f"-agentpath:{async_profiler()}=start,{options},jfr,file={path}")
    assert check_totals(path, 20_000) == events


@matrix_only
def test_async_profilers_older_wall_samples_are_not_taken_for_cpu(tmp_path):
    path = tmp_path / "a.jfr"
    options = "event=cpu,wall=20ms,nobatch"
    jfr.record(21, f"-agentpath:{async_profiler()}=start,{options},jfr,file={path}")
    samples = jfr.events(path, "ExecutionSample")["ExecutionSample"]
    assert ours(path, "cpu") == jfr.totals(e for e in samples if e["state"] == "STATE_DEFAULT")
    assert ours(path, "wall") == jfr.totals((e for e in samples if e["state"] != "STATE_DEFAULT"),
                                            lambda e: 20_000)
