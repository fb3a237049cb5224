"""Stacks through generated code that keeps no frame pointer, and that no runtime has claimed."""

import re

import pytest
from rigs import php
from rigs.binaries import compile_c
from rigs.conda import conda_prefix, system_libraries
from rigs.needs import matrix_only
from rigs.runtimes import FAST, check_share, plain, sample, start_workload
from rigs.stacks import Recorder, both_samplers
from rigs.workloads import SOURCES, let_run
from test_php import is_exact as is_php_chain

ANON = r"\[anon\]"
MARKED = r"\[incomplete: no frame information\]"


def matches(pattern):
    return lambda stack: re.match(rf"[^;]+;(?:{pattern})(;\S+_\[k\])*$",
                                  ";".join(stack).replace("_[j]", ""))


def through(outer, inner):
    return rf"_start;(?:[^;]+;)+main(?:;run(?:;{outer}(?:;{inner})?)?)?"


def start(containers, words):
    return start_workload(containers, ["/app/frameless", words],
                          {"/app/frameless": compile_c("frameless.c")}, None, edit=lambda _: None)


@both_samplers
@pytest.mark.parametrize("words, outer, inner", [
    ("listed", "outer", "inner"), ("", ANON, ANON)])
def test_frames_are_derived(containers, sampler, words, outer, inner):
    stacks = sample(start(containers, words), 0.3, sampler=sampler)
    check_share(stacks, matches(through(outer, inner)))
    assert "decoy" not in stacks.folded and stacks.share(lambda s: "_[j]" in s[-2]) > 0.8, stacks


def test_a_listed_function_need_not_return(containers):
    check_share(sample(start(containers, "listed endless"), 0.2),
                matches(r"_start;(?:[^;]+;)+main;run;outer;inner"))


@both_samplers
@pytest.mark.parametrize("words, name", [("listed jumped", "inner"), ("jumped", ANON)])
def test_a_word_that_looks_like_a_return_address_is_no_frame(containers, sampler, words, name):
    stacks = sample(start(containers, words), 0.2, sampler=sampler)
    check_share(stacks, matches(f"{MARKED};{name}"))
    assert "decoy" not in stacks.folded, stacks


@pytest.mark.parametrize("words", ["listed late", "late"])
def test_code_that_the_kernel_has_been_left_to_step_over(containers, words):
    """Its steps are wrong once the code changes, until it is told to leave that to the host."""
    container = start(containers, words)
    with Recorder("--cgroup", container.cgroup, *FAST) as recorder:
        let_run(container.pid, 0.4)
        (container.root / "gate").touch()
        let_run(container.pid, 1)
    stacks, code = recorder.stacks, f"(?:outer|inner|{ANON})"
    assert "decoy" not in stacks.folded, stacks
    derived = matches(rf"_start;(?:[^;]+;)+main;run;{code};{code}")
    assert min(stacks.share(derived), stacks.share(lambda s: "leaf" in s)) > 0.1, stacks
    check_share(stacks, lambda stack: stack[1] == "_start" or matches(f"{MARKED};{code}")(stack))


@matrix_only
@pytest.mark.parametrize("words, name", [((), "[anon]"), (("map",), "spread")])
def test_numba(containers, words, name):
    prefix = conda_prefix("numba-0.68", "python=3.13", "numba=0.68")
    modules = [*prefix.glob("lib/python3.13/lib-dynload/*.so"), prefix / "lib/libstdc++.so.6"]
    container = start_workload(
        containers, ["/runtime/bin/python3", "/app/compiled.py", *words],
        system_libraries(prefix, prefix / "bin/python3", *modules),
        {"/runtime": prefix, "/app": SOURCES / "python"}, edit=php.with_scratch)
    stacks = sample(container, 1)
    check_share(stacks, lambda stack: stack[1] == "_start" and "main (compiled.py)" in stack)
    assert stacks.share(lambda stack: plain(stack)[-2:] == (name, name)) > 0.5, stacks


@matrix_only
@php.each
@pytest.mark.parametrize("mode", ["tracing", "function"])
def test_php_that_writes_a_map(containers, version, mode):
    runtime = php.php(version)
    container = start_workload(
        containers, [runtime.program, *runtime.flags, *php.MODES[mode], "-dopcache.jit_debug=16",
                     "/app/chain.php", "jit"],
        runtime.files, runtime.binds | {"/app": SOURCES / "php"}, edit=php.with_scratch)
    with open(f"/proc/{container.pid}/root/tmp/perf-1.map") as listing:
        assert "work" in listing.read()
    check_share(sample(container, 0.6), is_php_chain)
