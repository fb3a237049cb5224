"""An agent made with Python's gRPC from proto/uplink.proto, which can send anything."""

import functools
import queue
import random
import subprocess
import tempfile
import time
import zlib
from collections import defaultdict, namedtuple
from pathlib import Path

from rigs.needs import ROOT, need_module, need_tool

PERIOD = 10_000_000

# A frame is "name" or "name:line".
Sample = namedtuple("Sample", "time stack labels thread event weight attributes",
                    defaults=({}, "main", "cpu", PERIOD, {}))


@functools.cache
def messages():
    need_module("google.protobuf")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([need_tool("protoc"), f"-I{ROOT / 'proto'}", f"--python_out={folder}",
                        "uplink.proto"], check=True)
        module = type(time)("uplink_pb2")
        exec((Path(folder) / "uplink_pb2.py").read_text(), module.__dict__)
    return module


def zstd(data):
    """One frame of raw blocks, as RFC 8878 spells it."""
    blocks = [data[at:at + 65536] for at in range(0, len(data), 65536)] or [b""]
    return b"\x28\xb5\x2f\xfd\x00\x58" + b"".join(
        (len(block) << 3 | (i == len(blocks) - 1)).to_bytes(3, "little") + block
        for i, block in enumerate(blocks))


def gzip_bomb(mebibytes):
    packer = zlib.compressobj(wbits=31)
    return b"".join(packer.compress(b"a" * (1 << 20)) for _ in range(mebibytes)) + packer.flush()


def content_of(samples):
    """For a new dictionary. Times count from 0."""
    content = messages().Content()
    strings, frames, stacks, threads = {}, {}, {}, {}

    def number(table, key):
        return table.setdefault(key, len(table))

    runs = defaultdict(list)
    for sample in samples:
        runs[sample.event, tuple(sample.labels.items())].append(sample)
    for index, ((event, labels), run) in enumerate(runs.items()):
        content.series_event.append(number(strings, event))
        timed = event in ("cpu", "off-cpu")
        content.series_unit.append(number(strings, "nanoseconds" if timed else "count"))
        content.series_capture_id.append(number(strings, ""))
        content.series_period.append(PERIOD if event == "cpu" else 0)
        content.series_label_counts.append(len(labels))
        content.series_labels.extend(number(strings, text) for pair in labels for text in pair)
        content.run_series.append(index)
        content.run_sizes.append(len(run))
        content.run_weight.append(0)
        previous = 0
        for sample in run:
            micros = round(sample.time * 1e6)
            content.sample_time.append(micros - previous)
            previous = micros
            content.sample_stack.append(number(stacks, sample.stack))
            content.sample_thread.append(
                number(threads, (sample.thread, tuple(sample.attributes.items()))))
            content.sample_count.append(1)
            content.sample_weight.append(sample.weight)
    for stack in stacks:
        names = stack.split(";") if stack else []
        content.stack_sizes.append(len(names))
        content.stack_frames.extend(number(frames, frame) for frame in names)
    for frame in frames:
        incomplete = frame.startswith("[incomplete")
        name, _, line = (frame, "", "") if incomplete else frame.partition(":")
        content.frame_name.append(number(strings, name))
        content.frame_file.append(number(strings, f"{name}.c" if line else ""))
        content.frame_module.append(number(strings, "/app"))
        content.frame_build_id.append(number(strings, ""))
        content.frame_line.append(int(line or 0))
        content.frame_start_line.append(0)
        content.frame_kind.append(6 if incomplete else 0)
        content.frame_flags.append(0)
    tids, attributed = {}, any(attributes for _, attributes in threads)
    for thread, attributes in threads:
        content.thread_name.append(number(strings, thread))
        content.thread_pid.append(100)
        content.thread_tid.append(100 + number(tids, thread))
        content.thread_attribute_counts.extend([len(attributes)] if attributed else [])
        content.thread_attributes.extend(number(strings, text) for pair in attributes
                                         for text in pair)
    content.strings = "".join(strings).encode()
    content.string_sizes.extend(len(text.encode()) for text in strings)
    return content


def channel_to(address):
    return need_module("grpc").insecure_channel(address, [("grpc.enable_http_proxy", 0)])


class Wire:
    """One stream. A refusal is raised as grpc.RpcError."""

    def __init__(self, address, node="node-1", token=None, protocol=1, source=None, host=None):
        self.channel = channel_to(address)
        self.outbox = queue.SimpleQueue()
        self.source, self.sequence = source or random.SystemRandom().getrandbits(64), 0
        connect = self.channel.stream_stream("/brazier.v1.Collector/Connect",
                                             lambda message: message.SerializeToString(),
                                             messages().CollectorMessage.FromString)
        metadata = [(f"brazier-{name}", value) for name, value in (host or {}).items()]
        metadata += [("authorization", f"Bearer {token}")] if token else []
        self.inbox = connect(iter(self.outbox.get, None), timeout=600, metadata=metadata)
        self.hello = {"protocol": protocol, "node": node, "time": time.time_ns()}

    def __enter__(self):
        try:
            assert self.exchange(hello=self.hello).welcome.protocol == 1
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.outbox.put(None)
        self.channel.close()

    def exchange(self, **message):
        self.outbox.put(messages().AgentMessage(**message))
        return next(self.inbox)

    def send_bytes(self, content, **fields):
        self.sequence += 1
        batch = {"source": self.source, "sequence": self.sequence, "reset_dictionary": True,
                 "content": content, "end_time": time.time_ns()}
        return self.exchange(batch=batch | fields).ack

    def send(self, samples, edit=lambda content: None, **fields):
        content = content_of(samples)
        edit(content)
        return self.send_bytes(zstd(content.SerializeToString()), samples=len(samples), **fields)


def store(collector, samples, **options):
    with Wire(collector.grpc, **options) as wire:
        for at in range(0, len(samples), 50_000):
            assert wire.send(samples[at:at + 50_000]).error == ""
