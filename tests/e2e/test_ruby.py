"""Ruby stacks, from real interpreters in containers. See rigs/ruby.py for which."""

import json
import re
import subprocess

import pytest
from rigs.agent import nowhere
from rigs.binaries import tool
from rigs.needs import MATRIX, matrix_only
from rigs.program import LONGER, brazier, check_memory, wait_for
from rigs.ruby import RUBIES, methods, ruby_prefix, start_ruby
from rigs.runtimes import (FAST, check_lines, check_share, doctor, forked_child, only, plain,
                           resident_bytes, sample)
from rigs.scripts import wrong_name
from rigs.stacks import Recorder, both_samplers, is_whole, record, record_for
from rigs.workloads import SOURCES, let_run

NEWEST = RUBIES[-1]
YJIT = ("--yjit",)
LATE = "[incomplete: frames read late]"
COLLECTOR = "[garbage collection]"
UNKNOWN = "[unknown Ruby code]"
CHAIN = ["<main>", "Object#main", "Café#orders", "Hash#each_value", "block in Café#orders",
         "Auditing#audited", "Kernel#catch", "block in Auditing#audited",
         "block (2 levels) in Café#orders", "Café#fetch", *["Pricing.descend"] * 20, "Pricing.work"]

each = pytest.mark.parametrize("version", RUBIES if MATRIX else [NEWEST])
JITS = [(version, flag) for version in RUBIES for flag in ("--disable-jit", "--yjit")
        if (version, flag) != ("3.2", "--yjit")] + [(NEWEST, "--yjit-perf=fp"), (NEWEST, "--zjit")]
each_jit = pytest.mark.parametrize("version, jit", JITS if MATRIX else [(NEWEST, "--yjit")])


def is_exact(stack):
    return (stack[1] == "_start" and methods(stack) == CHAIN
            and not {"rb_vm_exec", "vm_exec_core", "[anon]_[j]"} & set(stack))


def matches(pattern):
    return lambda stack: re.search(pattern, ";".join(plain(stack)).replace(" (mixed.rb)", ""))


def has_compiled_code(pid):
    with open(f"/proc/{pid}/maps") as maps:
        return any(re.search(r"r.xp 0+ 00:00 0\s+(\[anon.*)?$", line) for line in maps)


@pytest.mark.parametrize("version, jit", JITS if MATRIX else [(NEWEST, "--yjit"),
                                                              ("system", "--disable-jit")])
def test_known_chain(containers, version, jit, tmp_path):
    container = start_ruby(containers, version, "chain.rb", flags=[jit])
    assert has_compiled_code(container.pid) == (jit != "--disable-jit")
    stacks = sample(container, 1, "-o", tmp_path / "out.data")
    check_share(stacks, is_exact)
    assert "warning: Ruby" not in stacks.log and re.search(r"Ruby: \d\.\d", stacks.log), stacks.log
    check_lines(tmp_path / "out.data", SOURCES / "ruby/chain.rb")
    report = doctor(container)
    assert re.search("named by .*Ruby", report), report
    assert not re.search("by [^;\n]*Ruby[^;\n]*Ruby", report), report


@pytest.mark.parametrize("version", ["3.2", "3.3", "3.4", "4.0"] if MATRIX else [NEWEST])
def test_a_stripped_library_after_another_with_thread_local_storage(spawn, version, tmp_path):
    """As where a distribution's Ruby runs with jemalloc."""
    prefix, library = ruby_prefix(version), tmp_path / "libruby.so"
    tool("strip", "-o", library, prefix / "lib/libruby.so")
    env = {"LD_PRELOAD": f"libstdc++.so.6 {library}", "LD_LIBRARY_PATH": str(prefix / "lib")}
    process = spawn(prefix / "bin/ruby", "--disable-gems", *YJIT, SOURCES / "ruby/chain.rb",
                    stdout=subprocess.PIPE, env=env)
    assert process.stdout.readline() == b"ready\n"
    check_share(record_for(process.pid, 0.5, "-p", process.pid, *FAST), is_exact)


def test_native_frames_lie_between_those_of_yjit(containers):
    stacks = sample(start_ruby(containers, NEWEST, "mixed.rb", "tiny_blocks", flags=YJIT), 0.7)
    check_share(stacks, matches("^[^;]+;_start;.*ruby_run_node;.*;Object#tiny_blocks"), 0.995)
    in_block = only(stacks, matches("block in Object#tiny_blocks"))
    check_share(in_block, matches(";Hash#each_value;.*rb_hash_foreach;.*;block in Object#tiny"), 1)


@each_jit
def test_hundreds_of_frames_are_whole(containers, version, jit):
    container = start_ruby(containers, version, "mixed.rb", "nested", flags=[jit])
    level = ["Object#nest", "Kernel#catch", "block in Object#nest"]
    chain = ["Object#nested", *level * 90, "Object#nest", "Object#holding", "Object#spin"]
    check_share(sample(container, 0.5), lambda s: is_whole(s) and methods(s)[2:] == chain)


@matrix_only
@each
def test_a_line_far_into_a_long_method(containers, version, tmp_path):
    sample(start_ruby(containers, version, "mixed.rb", "long"), 0.3, "-o", tmp_path / "out.data")
    report = brazier("report", "--stdio", "--children", "--sort", "symbol,srcline",
                     tmp_path / "out.data").stdout
    assert re.findall(r"Object#padded.* long.rb:(\d+)", report) == ["702"], report


@matrix_only
def test_a_block_that_recurs_takes_one_entry():
    """A level has ten native frames and three of Ruby's, so 75 would not fit with one more."""
    script = ("def spin = (1 while Process.clock_gettime(2) < 0.4); "
              "def down(n) = n == 0 ? spin : {a: 1}.each { down(n - 1) }; down(75)")
    stacks = record(*FAST, "--", ruby_prefix(NEWEST) / "bin/ruby", "--disable-gems", "-e", script)
    check_share(only(stacks, lambda stack: "Object#spin (-e)" in stack),
                lambda stack: is_whole(stack) and stack.count("block in Object#down (-e)") == 75)


@matrix_only
def test_a_stack_that_is_too_deep_keeps_its_innermost_frames(containers):
    container = start_ruby(containers, NEWEST, "mixed.rb", "nested")
    stacks = sample(container, 0.3, "--max-stack", 128)
    check_share(stacks, matches(r"^[^;]+;\[incomplete: stack too deep\];.*#nest;.*Object#holding"))


@each
def test_threads_with_and_without_the_lock(containers, version, tmp_path):
    container = start_ruby(containers, version, "mixed.rb", "sharing", "released", "waiting")
    stacks = sample(container, 0.7, "-o", tmp_path / "out.data")
    check_lines(tmp_path / "out.data", SOURCES / "ruby/mixed.rb")
    for inner, chain in (("Zlib.deflate", ["block (2 levels) in Object#main", "Object#released"]),
                         ("Object#spin", ["<main>", "Object#main", "Object#sharing"])):
        found = [(methods(s), n) for s, n in stacks.counts.items() if inner in methods(s)]
        assert sum(count for _, count in found) > 50, stacks
        assert all(names == [*chain, inner] for names, _ in found), stacks
    assert stacks.whole() >= 0.99, stacks


@each_jit
def test_fibers(containers, version, jit):
    stacks = sample(start_ruby(containers, version, "mixed.rb", "fibers", flags=[jit]), 0.5)
    check_share(stacks, is_whole)
    for name in ("first_fiber", "second_fiber"):
        chain = ["block in Object#fibers", f"Object#{name}", "Kernel#loop",
                 f"block in Object#{name}", "Object#spin"]
        assert stacks.share(lambda stack: methods(stack) == chain) > 0.35, stacks


@matrix_only
@each
def test_a_ractor(containers, version):
    stacks = sample(start_ruby(containers, version, "mixed.rb", "isolated"), 0.5)
    check_share(stacks, lambda stack: is_whole(stack) and methods(stack)[1] == "Object#holding")


@each
def test_a_forked_worker(containers, version):
    container = start_ruby(containers, version, "mixed.rb", "fork", "released")
    stacks = record_for(forked_child(container), 0.5, "--cgroup", container.cgroup, *FAST)
    check_share(stacks, matches("^[^;]+;_start;.*<main>;Object#main;Object#(released|holding)"))
    assert min(stacks.having(name) for name in ("Zlib.deflate", "Object#spin (mixed.rb)")) > 0.1


@each
def test_a_worker_that_has_not_touched_the_text_of_its_labels(version, tmp_path):
    """The labels "<main>" and "<top (required)>" are constants in Ruby's library."""
    (tmp_path / "job.rb").write_text("def work = (1 while Process.clock_gettime(2) < 0.4)\n"
                                     "Process.wait fork { work; exit! }")
    stacks = record(*FAST, "--", ruby_prefix(version) / "bin/ruby", "--disable-gems", "-e",
                    f"require '{tmp_path}/job'")
    check_share(only(stacks, lambda stack: "Object#work (job.rb)" in stack),
                matches(r"<main> \(-e\);.*;<top \(required\)> \(job.rb\);"), 1)


@each
def test_the_collector_is_under_what_allocates(containers, version):
    container = start_ruby(containers, version, "mixed.rb", "garbage", "released")
    stacks = sample(container, 1.5)
    check_share(stacks, is_whole)
    assert stacks.count(matches(r"Object#allocate;.*\[garbage collection\]")) > 30, stacks
    assert stacks.count(matches(r"Zlib.deflate;.*libz.*\[garbage collection\]")) == 0, stacks
    if version != "system":  # its functions have names
        placed = matches(r"\[garbage collection\];(?=gc_|garbage_collect).*gc_mark_children")
        assert stacks.count(placed) == stacks.count(matches("gc_mark_children")) > 0, stacks


@matrix_only
@each
def test_compaction(containers, version):
    stacks = sample(start_ruby(containers, version, "mixed.rb", "compacting"), 1)
    check_share(stacks, is_whole)
    chain = ["<main>", "Object#main", "Object#compacting", "Kernel#loop",
             "block in Object#compacting", "Kernel#then", "block (2 levels) in Object#compacting",
             "GC.compact"]
    stacks = only(stacks, lambda stack: COLLECTOR in stack)
    check_share(stacks, lambda s: set(methods(s)) <= set(chain) or "GC.compact" not in s, 1)
    check_share(stacks, lambda stack: methods(stack) == chain, 0.85)


@each
@both_samplers
@pytest.mark.parametrize("words", [[], ["compact"]] if MATRIX else [["compact"]], ids=len)
def test_churn_gives_no_wrong_name(containers, version, sampler, words):
    container = start_ruby(containers, version, "churn.rb", *words)
    with Recorder("--cgroup", container.cgroup, *FAST, sampler=sampler) as recorder:
        let_run(container.pid, 0.5)
        before = resident_bytes(recorder.process.pid)
        let_run(container.pid, 3 if MATRIX else 0.5)
        check_memory(resident_bytes(recorder.process.pid) - before, 32 << 20)
    stacks = recorder.stacks
    check_share(stacks, lambda stack: not wrong_name([f.replace("Churn", " g") for f in stack]), 1)
    names = {name for stack in stacks.counts for name in methods(stack) if "#f" in name}
    print(f"{len(names)} names, {stacks.having(UNKNOWN):.1%} unknown")
    assert len(names) > (20 if sampler == "bpf" else 0), stacks


@matrix_only
@each
def test_garbage_in_the_interpreter(containers, version):
    container = start_ruby(containers, version, "mixed.rb", "scribble")
    wait_for(lambda: "forked" in container.log.read_text(), "the fork")
    stacks = record_for(forked_child(container), 0.5, "--cgroup", container.cgroup, *FAST)
    assert stacks.having("scribble_on_load") > 0.9, stacks
    assert stacks.having("Object#scribble (mixed.rb)") > 0.1, stacks


@each
def test_the_perf_sampler_names_frames_and_marks_them(containers, version):
    stacks = sample(start_ruby(containers, version, "chain.rb"), 0.5, sampler="perf")
    assert stacks.whole() == 0, stacks
    check_share(stacks, lambda stack: stack[1] == LATE and is_exact(stack[1:]), 0.9)


@each
def test_blocked_threads(containers, version):
    container = start_ruby(containers, version, "mixed.rb", "nap", "pay", "refund")
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "1s")
    dump = brazier("dump", "-p", container.pid, "--json").stdout
    for name, rest in (("nap", r"Kernel#sleep;.*\[on timer\]"),
                       ("pay", r"Object#transfer;.*Thread::Mutex#lock;.*\[on lock\]"),
                       ("refund", r"Object#transfer;.*Thread::Mutex#lock;.*\[on lock\]")):
        assert stacks.count(lambda s: is_whole(s) and matches(f"#{name};{rest}")(s)) > 8e5, stacks
        assert f"Object#{name} (mixed.rb)" in json.dumps(json.loads(dump)), dump


@pytest.mark.parametrize("version", ["3.3", "3.4", "4.0"] if MATRIX else [NEWEST])
def test_a_native_thread_with_no_ruby_thread_to_run_is_idle(spawn, version):
    process = spawn(ruby_prefix(version) / "bin/ruby", "--disable-gems", SOURCES / "ruby/mixed.rb",
                    "nap", "nap", stdout=subprocess.PIPE, env={"RUBY_MN_THREADS": "1"})
    assert process.stdout.readline() == b"ready\n"
    stacks = record("-e", "off-cpu", "-p", process.pid, "-d", "0.5s")
    assert stacks.count(matches(r";nt_start.*\[for work\]")) > 2e5, stacks
    assert stacks.count(matches(r";nt_start.*\[on lock\]")) == 0, stacks


@each
def test_waits_for_the_lock(containers, version):
    container = start_ruby(containers, version, "mixed.rb", "holding", "calling", "nap")
    stacks = record("-e", "off-cpu", "-p", container.pid, "-d", "1s")
    asleep = matches(r"Object#(holding|calling);.*\[sleeping\]")
    assert stacks.count(lambda s: asleep(s) and "[on GIL]" in s) > 0.95 * stacks.count(asleep) > 5e5
    assert stacks.count(matches(r"Object#nap;.*\[on GIL\]")) == 0, stacks


@matrix_only
def test_brief_processes_have_their_frames():
    """Each runs for 60 ms. The shell hides their executable until the first has started."""
    script = ("def work = (3**20_000 while Process.clock_gettime(2) < 0.06); work")
    stacks = record(*FAST, "--", "sh", "-c", 'for i in $(seq 12); do "$0" "$1" -e "$2"; done',
                    ruby_prefix(NEWEST) / "bin/ruby", "--disable-gems", script)
    stacks = only(stacks, lambda stack: "rb_big_pow" in stack)
    check_share(stacks, matches(r"^[^;]+;_start;.*Object#work \(-e\);Integer#\*\*"), 0.9)


@matrix_only
def test_a_command_from_its_start():
    script = f"def work = (3**20_000 while Process.clock_gettime(2) < {LONGER}); work"
    stacks = record(*FAST, "--", ruby_prefix(NEWEST) / "bin/ruby", *YJIT, "-e", script)
    check_share(stacks, is_whole, 0.97)
    check_share(only(stacks, lambda stack: "rb_big_pow" in stack),
                matches(r"<main> \(-e\);Object#work \(-e\);Integer#\*\*"))


@matrix_only
def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    target = ("--last", "1m", "-p", start_ruby(containers, NEWEST, "chain.rb", flags=YJIT).pid)
    wait_for(lambda: agent.record(*target).count(is_exact) > 100, "Ruby's frames")


@pytest.mark.parametrize("minor, reason", [("9", "is not supported, only 3.1 to"),
                                           ("2", "is not supported: its structures have an")])
def test_an_unknown_ruby_falls_back_to_native_frames(spawn, tmp_path, minor, reason):
    """Debian's 3.1 is made to say that it is a later version, or one with another layout."""
    program = ruby_prefix("system") / "bin/ruby"
    name, path = re.search(r"(libruby\S+) => (\S+)", tool("ldd", program)).groups()
    listing = tool("objdump", "-DF", "-j", ".rodata", "--disassemble=ruby_version", path)
    with open(path, "rb") as library:
        data = bytearray(library.read())
    data[int(re.search(r"<ruby_version\S*> \(File Offset: (\w+)", listing)[1], 16) + 2] = ord(minor)
    (tmp_path / name).write_bytes(data)
    process = spawn(program, "--disable-gems", SOURCES / "ruby/chain.rb", stdout=subprocess.PIPE,
                    env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert process.stdout.readline() == b"ready\n"
    stacks = record_for(process.pid, 0.7, "-p", process.pid, *FAST)
    check_share(stacks, lambda stack: not is_whole(stack) and not methods(stack), 1)
    assert stacks.having("[incomplete: unsupported runtime]") > 0.2, stacks
    assert reason in stacks.log, stacks.log
    assert reason in doctor(process)
