"""Real containers, through the agent and gRPC, to the collector; and captures beside the agent."""

import os
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest
from rigs.agent import nowhere, run_split
from rigs.needs import need_tool
from rigs.program import BRAZIER, brazier, wait_for
from rigs.stacks import Stacks
from rigs.workloads import compile_c, let_run

ABSENT = "2147483647"  # no process has this id


def matching(collector, query, **more):
    return Stacks(collector.get("profile", format="folded", query=query, **more).decode())


def stored(collector, container, **more):
    return matching(collector, f'{{container_id="{container.id}"}}', **more)


def assert_split(stacks, function):
    assert stacks.share(lambda stack: stack[1] == "_start") >= 0.99, stacks
    assert stacks.having("main", function, "heavy", "spin") == pytest.approx(0.75, abs=0.03), stacks
    assert stacks.having("main", function, "light", "spin") == pytest.approx(0.25, abs=0.03), stacks
    assert stacks.threads() == {function}


def test_two_containers_through_a_collector_that_restarts(containers, fleet, start_agent):
    collector = fleet.collector()
    cart = run_split(containers, "serve_cart")
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "1999",
                        "--label", "zone=b").ready()
    search = run_split(containers, "serve_search")
    wait_for(lambda: stored(collector, search).total > 500, "the later container", 240)

    collector.kill()
    so_far = agent.metric("brazier_agent_samples_total")
    let_run(cart.pid, 1.5)
    let_run(search.pid, 1)
    assert agent.metric("brazier_agent_samples_total") > so_far and agent.get("/readyz")[0] == 200
    collector.start()
    cart.remove()
    search.remove()

    def has_everything():
        return matching(collector, "").total == agent.metric("brazier_agent_samples_total")

    wait_for(has_everything, "every sample, once", 240)
    for container, function in ((cart, "serve_cart"), (search, "serve_search")):
        query = f'{{container_id="{container.id}",process="{function}"}}'
        assert_split(matching(collector, query), function)
        for name, value in (("pod_uid", container.pod_uid), ("node", "node-a"), ("zone", "b")):
            assert collector.get(f"labels/{name}/values", query=query) == [value]
    assert "serve_search" not in str(stored(collector, cart).counts)
    agent.stop()


def test_in_a_nested_pid_namespace(containers, fleet, start_agent):
    collector = fleet.collector()
    outside = run_split(containers, "serve_search")
    nested = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "1999", prefix=nested)
    agent.ready()

    def join_the_agents_namespace(spec):
        path = f"/proc/{agent.process.pid}/ns/pid_for_children"
        spec["linux"]["namespaces"][0] = {"type": "pid", "path": path}

    inside = run_split(containers, "serve_cart", edit=join_the_agents_namespace)
    wait_for(lambda: stored(collector, inside).total > 4000, "the samples", 240)
    query = f'{{pod_uid="{inside.pod_uid}",process="serve_cart"}}'
    assert_split(matching(collector, query), "serve_cart")
    assert stored(collector, outside).total == 0
    assert "another PID namespace" in agent.record("-p", inside.pid, status=1).log
    inside.remove()


def test_the_spool_outlives_the_agent(containers, fleet, start_agent, tmp_path):
    collector = fleet.collector()
    collector.stop()
    cart = run_split(containers, "serve_cart")
    agent = start_agent(collector.grpc, "--container", cart.id, "--cgroup", containers.cgroup,
                        "-F", "499", folder=tmp_path / "agent").ready()
    let_run(cart.pid, 0.3)
    second = brazier("agent", "-p", cart.pid, "--collector", collector.grpc,
                     "--state-dir", agent.state, status=1)
    assert "another agent is using" in second.stderr
    agent.stop()

    collector.start()
    cart.remove()
    start_agent(collector.grpc, "--cgroup", containers.cgroup, folder=tmp_path / "agent")
    wait_for(lambda: stored(collector, cart).total > 100, "the earlier run's samples")


def test_windows_reach_the_disk_only_when_the_collector_is_slow(containers, fleet, start_agent):
    collector = fleet.collector()
    cart = run_split(containers, "serve_cart")
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "499").ready()
    spool = agent.state / "spool"

    def acknowledged():
        return agent.metric("brazier_agent_acknowledged_samples_total")

    def goes_by_the_spool():
        before = spool.stat().st_mtime_ns, acknowledged()
        wait_for(lambda: acknowledged() > before[1] + 300, "more windows")
        return spool.stat().st_mtime_ns == before[0]

    wait_for(goes_by_the_spool, "windows that are not written")
    collector.process.send_signal(signal.SIGSTOP)
    try:
        wait_for(lambda: len(list(spool.glob("*.batch"))) >= 2, "the spool to fill")
    finally:
        collector.process.send_signal(signal.SIGCONT)
    cart.remove()
    # The window that was on its way is in the spool too, and counts once.
    wait_for(lambda: stored(collector, cart).total == agent.metric("brazier_agent_samples_total")
             and acknowledged() == collector.metric("brazier_collector_samples_total"),
             "the counts to agree")


def test_samples_follow_a_process_to_another_cgroup(containers, fleet, start_agent, spawn):
    """The kernel remembers each sampled process's cgroups, and whether they are wanted."""
    collector = fleet.collector()
    program = compile_c("split.c")
    ids = ["a" * 64, "b" * 64]
    wanted = f"{containers.cgroup}/wanted"
    places = [f"wanted/docker/{each}" for each in ids] + ["outside"]
    for place in places:
        containers.subtree.joiner(place)
    child = spawn(program, preexec_fn=containers.subtree.joiner(places[0]))
    agent = start_agent(collector.grpc, "--cgroup", wanted, "-F", "499").ready()

    def move_to(place):
        for folder in containers.subtree.folders.values():
            (folder / place / "cgroup.procs").write_text(str(child.pid))
        return time.time()

    moves = []
    for place in places[1:]:
        let_run(child.pid, 1)
        moves.append(move_to(place))
    let_run(child.pid, 0.5)
    agent.stop()
    for container_id, left in zip(ids, moves):
        query = f'{{container_id="{container_id}"}}'
        assert matching(collector, query).total > 300
        assert matching(collector, query, from_=left + 0.002, until="now+1m").total == 0
    assert matching(collector, "{}", from_=moves[-1] + 0.002, until="now+1m").total == 0


def test_brief_processes_are_whole_though_the_agent_is_in_no_hurry(containers, fleet, start_agent,
                                                                   spawn, tmp_path):
    collector = fleet.collector()
    join = containers.subtree.joiner()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "99").ready()
    (tmp_path / "f.c").write_text("int f(int x) { return x * 3; }\n")
    loop = spawn("sh", "-c", f"while {need_tool('gcc')} -O1 -c f.c; do :; done", cwd=tmp_path,
                 preexec_fn=join)
    wait_for(lambda: agent.metric("brazier_agent_samples_total") > 400, "samples")
    loop.kill()
    agent.stop()
    stacks = matching(collector, '{process="cc1"}')
    assert stacks.total > 100 and stacks.whole() >= 0.98, stacks
    assert stacks.having("toplev::main") > 0.3, stacks


def test_a_brief_program_whose_library_is_deleted_after_each_run(containers, fleet, start_agent,
                                                                 spawn, tmp_path):
    (tmp_path / "work.c").write_text("void work() { for (volatile int i = 0; i < 3e7; ++i); }")
    (tmp_path / "host.c").write_text(
        "#include <dlfcn.h>\n"
        'int main(int n, char** a) { ((void (*)())dlsym(dlopen(a[1], RTLD_NOW), "work"))(); }')
    for words in ("-shared -fPIC work.c -o work.so", "host.c -o host"):
        subprocess.run([need_tool("gcc"), *words.split()], cwd=tmp_path, check=True)
    collector = fleet.collector()
    join = containers.subtree.joiner()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup).ready()
    script = "for i in $(seq 9999); do cp work.so $i.so; ./host ./$i.so; rm $i.so; done"
    loop = spawn("sh", "-c", script, cwd=tmp_path, preexec_fn=join)
    # It takes the agent one late look to learn that these cannot wait.
    wait_for(lambda: agent.metric("brazier_agent_samples_total") > 50, "the first samples")
    learnt = time.time()
    wait_for(lambda: agent.metric("brazier_agent_samples_total") > 110, "more samples")
    loop.kill()
    agent.stop()
    stacks = matching(collector, '{process="host"}', from_=learnt)
    assert stacks.total > 20 and stacks.having("main", "work") > 0.6, stacks


def test_it_follows_a_container_that_restarts(containers, start_agent):
    first = run_split(containers, "serve_cart", pod_uid="")
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "--container", first.id,
                        "-F", "499").ready()
    first.remove()
    run_split(containers, "serve_search", container_id=first.id, pod_uid="")
    wait_for(lambda: agent.record("--last", "1m", "--comm", "serve_search").total, "the second run")


def test_it_ends_with_its_process(fleet, start_agent, spawn):
    collector = fleet.collector()
    process = spawn(compile_c("split.c"))
    agent = start_agent(collector.grpc, "-p", process.pid, "-F", "499").ready()
    wait_for(lambda: collector.get("labels/process/values") == ["split"], "the samples")
    process.kill()
    assert agent.process.wait(120) == 0


def test_without_the_right_to_sample_it_stays_up_and_says_why(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "--sampler", "bpf",
                        prefix=["setpriv", "--bounding-set=-all", "--inh-caps=-all"])
    agent.wait_for_log("(?s)cannot sample.*CAP_.*Cure: ")
    status, body = agent.get("/readyz")
    assert status == 503 and "CAP_" in body and agent.get("/healthz")[0] == 200
    agent.stop()


def test_captures_through_the_socket(containers, start_agent, spawn):
    cart, search = run_split(containers, "serve_cart"), run_split(containers, "serve_search")
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "--max-captures", "1").ready()
    assert stat.S_IMODE(os.stat(agent.state / "agent.sock").st_mode) == 0o600
    target = ("--cgroup", containers.cgroup, "--container", cart.id, "-F", "499")

    def start_client():
        client = spawn(BRAZIER, *agent.record_words(*target, "--stop-on-stdin"), text=True,
                       stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        wait_for(lambda: agent.metric("brazier_agent_captures_running") == 1, "the capture")
        return client

    client = start_client()
    assert "limit of 1 captures" in agent.record(*target, status=1).log
    let_run(cart.pid, 0.5)
    stacks = Stacks(*client.communicate(timeout=120))
    assert client.returncode == 0 and stacks.threads() == {"serve_cart"}, stacks
    assert stacks.total > 100 and "cores used" in stacks.log

    wait_for(lambda: agent.metric("brazier_agent_captures_running") == 0, "the place to be free")
    start_client().kill()
    wait_for(lambda: agent.metric("brazier_agent_captures_running") == 0, "a lost client's end")
    assert "longest capture is 10m" in agent.record(*target, "-d", "1h", status=1).log
    assert search.id[:12] in agent.record(*target[:2], "--container", "absent", status=1).log


def test_a_capture_has_a_longest_duration(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "--longest-capture", "1s").ready()
    run_split(containers, "serve_cart")
    assert "the longest capture here is 1s" in agent.record("--cgroup", containers.cgroup).log


def test_look_back_at_a_container_that_is_gone(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "499").ready()
    cart, search = run_split(containers, "serve_cart"), run_split(containers, "serve_search")
    let_run(cart.pid, 0.5)
    wait_for(lambda: agent.record("--last", "5m", "-p", cart.pid).total, "the first samples")
    cart.remove()

    def look_back(*target):
        stacks = agent.record("--last", "5m", *target)
        return stacks.total > 100 and stacks

    stacks = wait_for(lambda: look_back("--container", cart.id[:8]), "the samples")
    assert stacks.having("serve_cart") > 0.9 and stacks.having("serve_search") == 0
    assert wait_for(lambda: look_back("-p", search.pid), "samples").having("serve_cart") == 0
    assert "nothing matched" in agent.record("--last", "1ms", "--comm", "serve_cart", status=1).log
    alone = brazier("record", "-p", ABSENT, "--last", "1m", "--format", "folded", status=1)
    assert "no agent" in alone.stderr


def test_the_agent_has_the_last_word_on_the_collectors_captures(containers, fleet, start_agent):
    collector = fleet.collector()
    cart, search = run_split(containers, "serve_cart"), run_split(containers, "serve_search")
    start_agent(collector.grpc, "--cgroup", containers.cgroup, "-F", "99",
                "--max-capture-freq", "500").ready()
    wait_for(lambda: stored(collector, cart).total and stored(collector, search).total, "samples")

    def capture(**request):
        request = {"query": f'{{container_id="{cart.id}"}}', "seconds": 3} | request
        path = "captures/" + collector.post("captures", request, status=202)["id"]
        wait_for(lambda: collector.get(path)["state"] != "running", "the capture's end", 240)
        return collector.get(path)

    done = capture(frequency=499)
    stacks = Stacks(collector.get("profile", format="folded", capture=done["id"]).decode())
    assert done["state"] == "done" and stacks.threads() == {"serve_cart"}
    assert "1 to 500 Hz" in capture(frequency=999)["error"]
    assert "only these events" in capture(event="context-switches")["error"]


def test_a_trigger_fires_once_and_cools_down(containers, fleet, start_agent):
    def limit(spec):
        spec["linux"]["resources"] = {"cpu": {"quota": 2000, "period": 100000}}

    # On a slow machine, even starting it is throttled for a whole window.
    idle = containers.run(["sleep", "600"], busybox=True, edit=limit)
    wait_for(lambda: "State:\tS" in Path(f"/proc/{idle.pid}/status").read_text(), "its sleep", 240)
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "--trigger-throttled", "20",
                        "--trigger-window", "1s", "--trigger-duration", "2s",
                        "--trigger-freq", "999").ready()
    hot = run_split(containers, "serve_cart", edit=limit)

    def finished():
        return [each for each in collector.get("captures") if each["state"] == "done"]

    (capture,) = wait_for(finished, "the trigger", 240)
    assert capture["origin"] == "trigger" and hot.id in capture["query"]
    assert "was throttled in" in capture["reason"]
    picture = collector.get("profile", format="svg", capture=capture["id"]).decode()
    assert capture["event"] == "wall" and "serve_cart" in picture and "[throttled]" in picture
    let_run(hot.pid, 0.06)  # three more windows
    assert agent.metric('brazier_agent_captures_total{source="trigger"}') == 1


def test_off_cpu_time_is_collected_beside_cpu_time(containers, fleet, start_agent):
    collector = fleet.collector()
    agent = start_agent(collector.grpc, "--cgroup", containers.cgroup, "--off-cpu").ready()
    one = containers.run(["/app/waits", "threads", "2"], {"/app/waits": compile_c("waits.c")})

    def parked():
        stacks = Stacks(collector.get("profile", format="folded", event="off-cpu").decode())
        return stacks.count(lambda stack: stack[0] == "parked" and stack[-1] == "[sleeping]")

    wait_for(lambda: parked() > 4e6, "threads that never come back", 240)
    last = agent.record("--cgroup", containers.cgroup, "--last", "5m", "-e", "off-cpu")
    assert last.count(lambda stack: stack[0] == "parked" and stack[-1] == "[sleeping]") > 4e6
    on_cpu = wait_for(lambda: stored(collector, one).counts, "CPU samples", 240)
    assert not any(stack[-1] == "[sleeping]" for stack in on_cpu)


def test_a_capture_survives_the_agent(containers, start_agent, spawn):
    cart = run_split(containers, "serve_cart")
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup).ready()
    client = spawn(BRAZIER, *agent.record_words("-p", cart.pid, "-F", "499"), text=True,
                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_for(lambda: agent.metric("brazier_agent_captures_running") == 1, "the capture")
    let_run(cart.pid, 3)
    agent.process.send_signal(signal.SIGKILL)
    stacks = Stacks(*client.communicate(timeout=120))
    assert client.returncode == 0 and "ended early" in stacks.log and stacks.having("heavy") > 0.5


@pytest.mark.parametrize("flags, message", [
    ([], "name a target"),
    (["-p", ABSENT, "--collector", "no-port"], "HOST:PORT"),
    (["-p", ABSENT, "--namespaces", "shop"], "needs --kubernetes"),
    (["-p", ABSENT, "--pod-selector", "a in"], "not a label selector"),
    (["-p", ABSENT, "--label", "a b=c"], "NAME=VALUE"),
    (["-p", ABSENT, "--capture-events", "uprobe:/bin/sh:main"], "with a path"),
    (["-p", ABSENT, "--trigger-throttled", "150"], "above 100"),
    (["-p", ABSENT, "--sidecar", "/nonexistent"], "its whole pod"),
])
def test_bad_flags(flags, message):
    assert message in brazier("agent", "--collector", nowhere(), *flags, status=2).stderr
