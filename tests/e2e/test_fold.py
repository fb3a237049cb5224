"""`brazier fold` on text: each rule, and files as people really save them."""

import gzip
import json
import subprocess

import pytest
from rigs.folded import FIXTURES, counts, fold
from rigs.needs import ROOT, need_tool
from rigs.program import brazier

HEADER = "app 12 [001] 5.000001:       1000 cpu-clock: "


def sample(*frames, header=HEADER):
    return header + "\n" + "".join(f"\t{0xab:16x} {frame}\n" for frame in frames) + "\n"


@pytest.mark.parametrize(
    "frame, flags, name",
    [
        ("f+0x1a (/a)", [], "f"),
        ("f+0x1a (/a (deleted))", [], "f"),
        ("[unknown] (/lib/a.so (deleted))", [], "[a.so]"),
        (" (/lib/a.so)", [], "[a.so]"),
        ("[unknown] ([unknown])", ["--addrs"], "[unknown <ab>]"),
        ("f(int)", [], "f"),
        ("f (/odd (path/a)", [], "f"),
        ("a;'b' \"c\" (/a)", [], "a:b c"),
        ("pkg.(*T).f (/a)", [], "pkg.(*T).f"),
        ("(anonymous namespace)::f(int) (/a)", [], "(anonymous namespace)::f"),
        ("A::operator->() const+0x1 (/a)", [], "A::operator->"),
        ("_ZN1A1fEi (/a)", [], "A::f"),
        ("a->b->c (/tmp/perf-1.map)", ["--jit"], "a_[j];b_[i];c_[i]"),
        ("f (/tmp/jitted-1-2.so)", ["--all"], "f_[j]"),
        ("f (inlined)", [], "f_[i]"),
        ("f ([kernel.kallsyms])", [], "f"),
        ("f ([kernel.kallsyms])", ["--kern"], "f_[k]"),
        ("f (/lib/modules/a.ko.xz)", ["-kernel"], "f_[k]"),
        ("f (/boot/vmlinux-6.1)", ["--all"], "f_[k]"),
        ("f ([vdso])", ["--all"], "f"),
        ("f (/a)\n  f.c:12", [], "f"),
        ("f (/a)\n  f.c:12", ["--srcline"], "f:f.c:12"),
    ],
)
def test_frame(frame, flags, name):
    assert fold(sample(frame), *flags) == f"app;{name} 1000\n"


@pytest.mark.parametrize(
    "header, line",
    [
        ("Worker 3 12 5.5: cycles:", "Worker_3-?/12;f 1"),
        ("Worker 3    12 cycles:", "Worker_3-?/12;f 1"),
        ("a 11/12 [003] 5.5: 7 cycles:u:", "a-11/12;f 7"),
        ("a;b    12          7 cycles:", "a:b-?/12;f 7"),
        ("#w 12 5.5: cycles:", "#w-?/12;f 1"),
        ("swapper     0 [000] 5.5: cycles:", "swapper-?/0;f 1"),
        ("kworker/0:1 12 5.5: sched:sched_switch: prev_pid=1 a: b", "kworker/0:1-?/12;f 1"),
        ("app 11/12 ", "app-11/12;f 1"),
    ],
)
def test_header(header, line):
    assert fold(sample("f (/a)", header=header), "--tid") == line + "\n"


def test_java_loses_its_leading_l_only_under_java():
    text = "".join(sample("La/B;::f (/a)", header=f"{name} 1 1.0: e:") for name in ("java", "x"))
    assert fold(text) == "java;a/B:::f 1\nx;La/B:::f 1\n"


def test_only_one_event_is_kept():
    events = ["cycles:u", "cpu_core/cycles/", "cpu_atom/cycles:u/", "page-faults"]
    text = "".join(sample("f (/a)", header=f"a 1 1.0: {event}:") for event in events)
    assert fold(text, warning="leaving out page-faults") == "a;f 3\n"
    assert fold(text, "--event-filter=page-faults") == "a;f 1\n"
    assert "cycles, page-faults" in brazier("fold", "-e", "x", input=text, status=1).stderr


def test_samples_without_call_graphs_and_other_records():
    text = "      a 1 1.0:  5 cycles:  ffff f+0x4 (/a)\n      a 1 1.1: PERF_RECORD_LOST lost 9\n"
    assert fold(text) == "a;f 5\n"
    assert "Lost Samples: 9" in brazier("report", "-", input=text).stdout


def zstd(data):
    return subprocess.run([need_tool("zstd")], input=data, capture_output=True, check=True).stdout


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "powershell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: text.encode("utf-16-be"),
    "no last line end": lambda text: text.rstrip().encode(),
    "blank lines": lambda text: text.replace("\n", "\n\n").encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "gzip": lambda text: gzip.compress(text.encode("utf-16")),
    "zstd": lambda text: zstd(text.encode()),
}
TEXTS = ["perf-script.txt", "stacks.folded", "bpftrace.txt"]


@pytest.mark.parametrize("name", [*TEXTS, "evented.speedscope.json"])
@pytest.mark.parametrize("how", SAVED_AS)
def test_a_saved_file_reads_as_the_clean_one(name, how):
    text = (FIXTURES / name).read_text()
    assert fold(SAVED_AS[how](text)) == fold(text) != ""


@pytest.mark.parametrize("name", TEXTS)
def test_comments_are_silent_and_warnings_are_counted_once(name):
    text = (FIXTURES / name).read_text()
    assert fold("# taken on day 5\n" + text) == fold(text)
    lines = text.splitlines(keepends=True)
    lines.insert(3, "Warning:\nProcessed 9 events and lost 2 chunks!\n\nCheck IO/CPU overload!\n\n")
    assert fold("".join(lines), warning="skipped 3 lines") == fold(text)
    assert fold("".join(lines), warning="line 4: Warning:")


def test_folded_lines():
    assert fold("b\t2\na;b  1.50\nb 3\n#w;c 1\n") == "#w;c 1\na;b 1.5\nb 5\n"
    assert fold(b"caf\xe9;\xf0\x9f\x94\xa5 1\n") == "caf\udce9;\U0001f525 1\n"
    assert fold("a;\U0001f525 1\n".encode("utf-16")) == "a;\U0001f525 1\n"


def test_two_counts_make_a_diff_only_on_every_line():
    assert fold("a;thread 7 200\na;thread 7 100\nb 1\n") == "a;thread 7 300\nb 1\n"
    assert fold("a 7 200\na 1 0.5\n") == "a 8 200.5\n"


def test_bpftrace_keys_are_roots_and_the_kernel_is_innermost():
    assert counts(fold((FIXTURES / "bpftrace.txt").read_text())) == {
        "app;main;ns::load;entry_SYSCALL_64_after_hwframe;vfs_read": 7,
        "app;main;spin": 30,
        "idle": 2,
    }
    swapped = "@[\n    f+1\n,\n    g+1\n    do_syscall_64+2\n]: 1\n@[]: 2\n"
    assert fold(swapped) == "[no stack] 2\nf;do_syscall_64;g 1\n"


def test_speedscope_events_become_lengths():
    text = (FIXTURES / "evented.speedscope.json").read_text()
    assert fold(text) == fold(f"```json\n{text}```\n") == "main 3000000\nmain;parse 2500000\n"


def test_a_cut_file_gives_what_it_holds():
    text = sample("f (/a)", "main (/a)") * 2
    expected = "app;[incomplete: file cut short];f 1000\napp;main;f 1000\n"
    assert fold(text[:-5], warning="cut short") == expected
    assert fold("@[\n    f+1\n]: 1\n@[\n    g+1\n", warning="cut short") == "f 1\n"

    stacks = "".join(f"main;f{i} 1000\n" for i in range(5000))
    packed = gzip.compress(stacks.encode())
    whole = brazier("convert", "--format", "speedscope", input=stacks).stdout
    assert len(json.loads(whole)["profiles"][0]["samples"]) == 5000
    for cut in (packed[: len(packed) // 2], whole[:-1000]):
        part = counts(fold(cut, warning="cut short"))
        assert 1000 < len(part) < 5000 and set(part.values()) == {1000}


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: b"", "it is empty; expected perf script"),
        (lambda: b"Dear reader,\n", "no profile in a known format; expected perf script"),
        (lambda: b'{\n  "nodes": 3\n}\n', "no profile in a known format"),
        (lambda: b"a 1\n" + b"a;" * 1_000_001 + b" 1\n", "limit of 1,000,000 frames"),
        (lambda: b"a 1\n" + b"a" * (17 << 20), "longer than the limit of 16"),
        (lambda: zstd(b"a 1\n") + zstd(b"# " * 500_000 + b"\n") * 400, "inflate to more than"),
        (lambda: b'{"shared":' + b"[" * 100_000, "nested too deeply"),
    ],
)
def test_refusals(make, message):
    run = brazier("fold", input=make(), text=False, status=1)
    assert message in run.stderr.decode() and run.stdout == b""


OTHER_TEXTS = {
    "bcc's wake-ups": ("\n    waker:           a 7\n    f\n    target:          b 8\n        3\n",
                       "run that with -f"),
    "a histogram": ("\n     cart`add\n   value  --- Distribution --- count\n     3\n",
                    "histograms"),
    "a heap profile": ('{"head":{"callFrame":{"functionName":"(root)"}}}', "only .cpuprofile"),
    "callgrind": ("events: Ir\nfn=main\n" + "+1 5\n" * 500, "callgrind's format"),
    "a table": ("pid name\n" + "7 300\n" * 500, "1 of 501 lines are not folded stacks"),
    "an access log": ('10.0.0.1 - - [1/Jan/2027:10:00:00 +0000] "GET / HTTP/1.1" 200 2450\n' * 50,
                      "as in an access log"),
    "source code": ("for (i = 0; i < 9\n" + "  work();\n" * 4, "4 of 5 lines are not folded"),
    "a log": ("a;b 1\n" * 80 + "retrying\n" * 20, "20 of 100 lines are not folded stacks"),
    "one sample in a log": (sample("f (/a)") + "retrying\n" * 9, "9 of 11 lines are not perf"),
    "one map in a log": ("@[f]: 1\n" + "retrying\n" * 9, "9 of 10 lines are not part of a map"),
}


@pytest.mark.parametrize("name", OTHER_TEXTS)
def test_other_text_is_refused_with_the_cause(name):
    text, cause = OTHER_TEXTS[name]
    run = brazier("fold", input=text, status=1)
    assert cause in run.stderr and run.stdout == ""


def test_no_prose_of_the_project_passes_for_a_profile():
    for path in [ROOT / "LICENSE", ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        assert brazier("fold", path, status=1).stdout == "", path


@pytest.mark.parametrize("fields", [
    " 0x4010/0x4020/P/-/-/0  0x4030/0x4040/M/-/-/3", " g+0x4(/a)/f+0x0(/a)/P/-/-/0",
    " \t IPC: 0.50 (10/20) ", " ilen: 1 insn: c3\t\tretq", "\t\tmovq (%rax), %rbx"])
def test_trailing_fields_that_need_hardware(fields):
    flat = f"{HEADER} {0xab:16x} f+0x1 (/a){fields}\n"
    assert fold(flat * 2) == fold((sample("f (/a)")[:-1] + fields + "\n") * 2) == "app;f 2000\n"


@pytest.mark.parametrize("format", ["svg", "folded", "pprof", "speedscope", "perf-script", "data"])
def test_nothing_recurses_on_depth(format):
    stack = ";".join(["f"] * 200_000) + " 1\n"
    written = brazier("convert", "--format", format, input=stack.encode(), text=False).stdout
    assert written.count(b"<g>") == 200_001 if format == "svg" else fold(written) == stack
