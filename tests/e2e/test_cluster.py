"""The chart on a real cluster, once on a hybrid node and once on one with only cgroup v2.

The tests share the cluster and run in order. They wait for conditions, never for lengths of time.
"""

import json
import os
import re
import signal

import pytest
import yaml
from rigs import leaks
from rigs.cluster import Cluster, eventually
from rigs.needs import ROOT, matrix_only
from rigs.release import IMAGE, Release, busy, container, pod
from rigs.stacks import Stacks, need_sampler

pytestmark = pytest.mark.static

VALUES = {
    "agent": {"frequency": 99, "podLabels": ["example.com/team"],
              "excludeNamespaces": ["kube-system"],
              "extraArgs": ["--interval=1s", "--trigger-freq=999"]},
    "collector": {"runAsUser": 1000660000, "resources": {"requests": {"cpu": "1m"}}},
    "onCall": {"subjects": [{"kind": "Group", "name": "sre"}]},
}


def workloads():
    labels = {"app": "cart", "example.com/team": "payments"}
    cart = {
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": "cart", "namespace": "shop"},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"app": "cart"}}, "template": {
            "metadata": {"labels": labels},
            "spec": {"containers": [container("app", busy("serve_cart"))],
                     "initContainers": [container("prepare", ["/app/serve_init", "0.2"], "1")],
                     "terminationGracePeriodSeconds": 0}}},
    }
    return [cart, pod("search", [container("app", busy("serve_search"), "500m")]),
            pod("vault", [container("app", busy("serve_vault"))],
                annotations={"brazier.dev/profile": "false"})]


class Installation(Release):
    """A cluster with Brazier and some workloads."""

    def install(self, folder):
        cluster = self.cluster
        self.prepare(folder, ["serve_cart", "serve_search", "serve_vault", "serve_init",
                              "serve_sidecar"])
        self.values = self.secure() if cluster.cgroup2 else VALUES
        self.values["collector"] |= {"persistence": {"storageClass": "local"}}
        self.helm("install")
        self.await_release()
        cluster.apply(*workloads())
        self.kubectl("rollout", "status", "-n", "shop", "deployment/cart", "--timeout=300s")
        self.kubectl("wait", "-n", "shop", "--for=condition=Ready", "pod/search", "pod/vault",
                     "--timeout=300s")

    def secure(self):
        """One of the two nodes has its own certificate, bound tokens and a list of namespaces."""
        pki = self.cluster.state / "pki"
        self.kubectl("create", "secret", "generic", "tls", "-n", "brazier",
                     f"--from-file=tls.crt={pki}/collector.crt", f"--from-file={pki}/ca.crt",
                     f"--from-file=tls.key={pki}/collector.key")
        return VALUES | {"tls": {"secretName": "tls"}, "auth": {"kubernetes": True},
                         "networkPolicy": {"enabled": True},
                         "agent": VALUES["agent"] | {"namespaces": ["shop"]}}


@pytest.fixture(scope="module", params=[pytest.param("hybrid", marks=matrix_only), "cgroup2"])
def site(request, tmp_path_factory):
    need_sampler("bpf")
    cluster = Cluster(tmp_path_factory.mktemp("cluster"), cgroup2=request.param == "cgroup2")
    installation = Installation(cluster, scheme="https" if cluster.cgroup2 else "http")
    try:
        cluster.script("up")
        installation.install(tmp_path_factory.mktemp("image"))
        yield installation
    finally:
        installation.dump()
        cluster.script("down")


def assert_only(stacks, function):
    """There are samples in `function`, they reach the root, and none is another pod's."""
    whole = stacks.count(lambda stack: function in stack and stack[1] == "_start")
    broken = stacks.count(lambda stack: function in stack[1:] and stack[1] != "_start")
    assert whole > 0 and broken <= max(1, whole / 100), stacks
    others = {frame for stack in stacks.counts for frame in stack if frame.startswith("serve_")}
    assert others <= {function, "serve_init"}, stacks


def test_whole_stacks_under_the_right_labels(site):
    query = '{namespace="shop",workload="cart",container="app",process="serve_cart"}'
    stacks = site.sampled(query, "serve_cart", 300)
    assert_only(stacks, "serve_cart")
    assert stacks.whole() >= 0.99 and stacks.having("main", "serve_cart") > 0.9, stacks

    pods = site.cluster.get("pods", "-n", "shop", "-l", "app=cart")["items"]
    status = pods[0]["status"]["containerStatuses"][0]
    names = sorted(each["metadata"]["name"] for each in pods)
    eventually(lambda: site.label("pod", query) == names, "both pods")
    expected = {
        "node": "node1", "service_name": "cart", "image": "localhost/example:1",
        "image_digest": status["imageID"].rpartition("@")[2], "example_com_team": "payments",
        "revision": pods[0]["metadata"]["labels"]["pod-template-hash"],
        "container_id": status["containerID"].removeprefix("containerd://"),
    }
    query = f'{{pod_uid="{pods[0]["metadata"]["uid"]}",container="app"}}'
    for name, value in expected.items():
        assert site.label(name, query) == [value]


def test_an_init_container_is_named_though_it_ended_before_its_status_came(site):
    site.sampled('{workload="cart",container="prepare"}', "serve_init", 1)
    assert site.label("container", '{process="serve_init"}') == ["prepare"]
    assert site.stacks('{process="serve_init",container=""}').total == 0


def test_the_collector_is_restricted_and_checks_tokens(site):
    check = site.cluster.run("kubectl", "label", "--dry-run=server", "namespace", "brazier",
                             "pod-security.kubernetes.io/enforce=restricted").stderr
    assert "brazier-agent" in check and "brazier-collector" not in check
    for token in ("wrong", site.secret("agent")):
        assert "error" in json.loads(site.api("labels", token=token))


def test_a_pod_that_opts_out_is_left_out_in_the_kernel(site):
    assert "serve_vault" not in site.api("profile", format="folded")
    assert "vault" not in site.label("pod", "")
    if site.cluster.cgroup2:  # the three other pods of the one chosen namespace
        eventually(lambda: site.metric('brazier_agent_cgroup_rules{kind="include"}') == 3, "rules")
    else:
        assert site.metric('brazier_agent_cgroup_rules{kind="exclude"}') == 1
    refusal = site.cluster.run(*site.record("--pod", "shop/vault", "--format", "folded"), status=1)
    assert "brazier.dev/profile=false" in refusal.stderr


def test_three_captures_at_once(site):
    cart = site.cluster.get("pods", "-n", "shop", "-l", "app=cart")["items"][0]["metadata"]["name"]
    wanted = [(f"shop/{cart}", "folded"), ("search/app", "folded"), ("shop/search", "svg")]
    runs = [site.cluster.start(*site.record("--pod", name, "-F", "499", "-d", "8s", "-o", "-",
                                            "--format", kind)) for name, kind in wanted]
    (first, _), (second, _), (picture, summary) = outputs = [run.communicate() for run in runs]
    assert [run.returncode for run in runs] == [0, 0, 0], outputs
    assert_only(Stacks(first), "serve_cart")
    assert_only(Stacks(second), "serve_search")
    assert "serve_search" in picture and picture.rstrip().endswith("</svg>")
    for text in (picture, summary):
        assert "cores used" in text
        assert site.cluster.cgroup2 or ("0.5 cores" in text and "throttled" in text)
    assert site.agent_status()["containerStatuses"][0]["restartCount"] == 0


def test_look_back(site):
    assert_only(site.look_back("shop/search"), "serve_search")


def test_the_plugin_keeps_a_capture_that_ctrl_c_ends(site, tmp_path):
    run = site.cluster.start("kubectl", "brazier", "search", "-n", "shop", "-c", "app", "-d", "9m",
                             cwd=tmp_path, start_new_session=True,
                             preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    eventually(lambda: site.metric("brazier_agent_captures_running") == 1, "the capture")
    so_far = site.stacks('{pod="search"}').count(lambda stack: "serve_search" in stack)
    site.sampled('{pod="search"}', "serve_search", so_far + 60)  # the continuous profile goes on
    os.killpg(run.pid, signal.SIGINT)
    _, log = run.communicate(timeout=300)
    (saved,) = tmp_path.glob("search-*.svg")
    assert "serve_search" in saved.read_text(), log


def test_the_plugins_other_commands(site):
    merged = site.plugin("deploy/cart", "-n", "shop", "--last=5m", "--via", "agent", "-o", "-")
    assert_only(Stacks(merged.stdout), "serve_cart")
    assert "shop/search/app" in site.plugin("ps", "shop/search").stdout
    counts = site.plugin("stat", "-x,", "shop/search", "-e", "task-clock", "-e", "faults", "-d1s")
    assert ",task-clock," in counts.stdout + counts.stderr
    assert "faults," in counts.stdout + counts.stderr
    assert "serve_search" in site.plugin("top", "shop/search", "--children", "-d", "3s").stdout
    assert "pod search" in site.plugin("dump", "shop/search").stdout
    assert "Checked: busy cores" in site.plugin("explain", "shop/search", "-d", "3s").stdout
    assert json.loads(site.plugin("explain", "-n", "shop", "--json").stdout)["checked"]
    assert "page-faults" in site.plugin("list", "shop/search").stdout
    waits = site.plugin("deploy/cart", "-n", "shop", "-e", "wall", "-d", "2s", "--via", "agent",
                        "--format", "svg")
    assert "microseconds" in waits.stdout
    two = ["shop/search", "-e", "cpu", "-e", "wall", "-d", "1s", "--format"]
    both = site.plugin(*two, "perf-script").stdout
    assert " cpu-clock:\n" in both and " wall:\n" in both
    assert "takes one event" in site.plugin(*two, "svg", status=2).stderr
    assert "nothing matched" in site.plugin("shop/search", "--comm", "absent", "-d", "1s", "-o",
                                            "-", status=1).stderr
    assert "serve_search" in site.plugin("query", '{pod="search"}', "-o", "-").stdout
    assert "kubectl get pods" in site.plugin("absent", "-n", "shop", status=1).stderr
    assert "only: app" in site.plugin("shop/search", "-c", "db", status=1).stderr

    site.cluster.apply(pod("far", [container("app", ["sleep", "1"])], nodeName="node2"))
    assert "no agent is running on node node2" in site.plugin("shop/far", status=1).stderr
    here = site.cluster.run(*site.record("--pod", "shop/far", "--format", "folded"), status=1)
    assert "is on node node2" in here.stderr


@matrix_only
def test_the_plugin_filters_compares_and_watches_a_workload(site, tmp_path):
    cart = ("deploy/cart", "-n", "shop")
    for via in ("agent", "collector"):
        hidden = site.plugin(*cart, "--last=5m", "--via", via, "-o-", "--focus", "serve_cart",
                             "--hide=^main$", "--hide", "_start").stdout
        assert all("serve_cart" in line for line in hidden.splitlines())
        assert ";serve_cart" in hidden and ";main;" not in hidden and ";_start;" not in hidden
        table = site.plugin("top", *cart, "--via", via, "-d", "1ms", "--children", "-E", 9).stdout
        assert re.search(r"\d% +[1-9]\d+\.\d\d%  serve_cart\n", table), table
        text = site.plugin("script", *cart, "--via", via, "--last", "5m").stdout
        assert " cpu-clock:" in text and "serve_cart" in text
    assert "serve_cart" in site.plugin("top", *cart, "-F", 199, "--delay=1s", "-d1ms",
                                       "--children").stdout
    assert "no cpu samples" in site.plugin("top", *cart, "--focus", "absent", status=1).stderr

    grown = site.plugin("diff", "shop/search@now-1h..now", *cart, "-o", tmp_path / "d.svg").stdout
    assert "serve_cart" in grown and "serve_search" not in grown
    assert "serve_cart" in (tmp_path / "d.svg").read_text()
    site.plugin("diff", '{pod="search"}', *cart, "--fail-above", "5%", status=3)
    site.plugin("diff", "deploy/cart", *cart, "--fail-above", "5%")
    assert "samples before" in site.plugin("diff", "deploy/cart@now-9h..now", "-n", "shop", "-o-",
                                           status=1).stderr
    lines = site.plugin("annotate", *cart, "serve_cart", "-d", "1s", status=None)
    assert "sampling cart-" in lines.stderr and "serve_cart" in lines.stdout + lines.stderr


def test_the_plugin_writes_through_links_and_pipes_and_never_nothing(site, tmp_path):
    query = ["query", '{pod="search"}', "--format", "folded", "-o"]
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("kept")
    site.plugin(*query, link)
    assert link.is_symlink() and "serve_search" in (tmp_path / "kept").read_text()
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    site.plugin(*query, pipe)
    assert pipe.is_fifo() and b"serve_search" in os.read(reader, 1 << 16)
    os.close(reader)

    empty = site.plugin("query", '{pod="absent"}', "-o", tmp_path / "none.svg", status=1).stderr
    assert "no cpu samples of" in empty and not (tmp_path / "none.svg").exists()


def test_the_plugin_takes_services_and_labels(site):
    site.kubectl("expose", "deploy/cart", "-n", "shop", "--name=front", "--port=80")
    for target in (["svc/front"], ["-l", "app in (cart)", "--via", "agent"]):
        run = site.plugin(*target, "-n", "shop", "--last", "1h", "-o", "-")
        assert_only(Stacks(run.stdout), "serve_cart")
    assert "no pod with app=none" in site.plugin("-lapp=none", "-n", "shop", status=1).stderr


def test_on_call_captures_through_the_collector(site):
    on_call = ("--kubeconfig", site.cluster.state / "pki/on-call.conf", "-n", "shop")
    assert "you may not get the pod" in site.plugin("search", *on_call, status=1).stderr
    site.kubectl("create", "role", "read", "-n", "shop", "--verb=get", "--resource=pods,deploy")
    site.kubectl("create", "rolebinding", "read", "-n", "shop", "--role=read", "--group=sre")
    assert "may not exec" in site.plugin("ps", "search", *on_call, status=1).stderr

    run = site.plugin("deploy/cart", "-d", "5s", "-F", "499", "-o", "-", *on_call)
    assert_only(Stacks(run.stdout), "serve_cart")
    (stored,) = json.loads(site.api("captures"))
    assert (stored["origin"], stored["state"]) == ("request", "done")
    assert len(json.loads(site.api("labels/pod/values", capture=stored["id"]))) == 2


def test_a_restart_and_a_static_pod(site):
    script = "/app/serve_search 0.3; test -e /again/ran && exec sleep 600; touch /again/ran"
    again = container("app", ["sh", "-c", script], "1")
    again["volumeMounts"] = [{"name": "again", "mountPath": "/again"}]
    site.cluster.apply(pod("again", [again], volumes=[{"name": "again", "emptyDir": {}}]))
    static = site.cluster.state / "static-pods/keeper.json"
    static.write_text(json.dumps(pod("keeper", [container("app", busy("serve_search"))])))

    query = '{pod="again",container="app",process="serve_search"}'
    eventually(lambda: len(site.label("container_id", query)) == 2, "both runs")
    site.sampled('{pod="keeper-node1",workload="keeper",container="app"}', "serve_search", 1)
    static.unlink()
    site.kubectl("delete", "pod", "again", "-n", "shop")
    assert_only(site.look_back("shop/again"), "serve_search")


def test_the_sidecar_example(site):
    example = yaml.safe_load((ROOT / "deploy/sidecar.yaml").read_text())
    app, agent = example["spec"]["template"]["spec"]["containers"]
    app["command"] = busy("serve_sidecar")
    agent["args"] = [word.replace("brazier-collector.brazier.svc", site.address)
                     for word in agent["args"]] + ["--interval=1s", "--freq=99"]
    agent["args"] += ["--tls-server-name=brazier-collector.brazier.svc"]  # the rig has no DNS
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "brazier-agent-token"},
              "stringData": {"token": site.secret("agent"), "ca.crt": site.authority()}}
    site.cluster.apply(secret, example)
    site.sampled('{namespace="default",workload="example",container="app"}', "serve_sidecar")
    assert_only(site.stacks('{namespace="default"}'), "serve_sidecar")
    capture = site.kubectl("exec", "deploy/example", "-c", "brazier", "--", "brazier", "record",
                           "--container", "app", "--last", "1m", "--format", "folded")
    assert_only(Stacks(capture), "serve_sidecar")
    site.kubectl("delete", "deploy/example", "--wait=false")


def test_the_ephemeral_container_recipe(site):
    folded = site.kubectl("debug", "search", "-n", "shop", "-qi", "--target", "app",
                          "--image", IMAGE, "--profile", "general",
                          "--custom", ROOT / "deploy/debug-container.yaml",
                          "--", "brazier", "record", "-a", "-d", "8s", "--format", "folded")
    assert_only(Stacks(folded), "serve_search")


def test_the_plugin_takes_an_ephemeral_container(site):
    site.kubectl("debug", "search", "-n", "shop", "-c", "helper", "--image", "localhost/example:1",
                 "--profile", "general", "--", "/app/serve_sidecar", "0.5")
    site.sampled('{pod="search",container="helper"}', "serve_sidecar", 5)
    run = site.plugin("shop/search", "-c", "helper", "--last", "5m", "-o", "-")
    assert_only(Stacks(run.stdout), "serve_sidecar")


def test_an_upgrade_keeps_the_data_and_the_secrets(site):
    def state():
        return (site.stacks('{container="prepare"}').counts, site.token, site.secret("agent"),
                site.authority())

    before = state()
    site.kubectl("scale", "-n", "brazier", "deployment/brazier-collector", "--replicas=0")
    site.kubectl("wait", "-n", "brazier", "--for=delete", "pod", "--timeout=300s",
                 "-l", "app.kubernetes.io/component=collector")
    without_collector = site.plugin("shop/search", "-d", "3s", "-F", "499", "-o", "-")
    assert_only(Stacks(without_collector.stdout), "serve_search")
    site.kubectl("scale", "-n", "brazier", "deployment/brazier-collector", "--replicas=1")

    # For the next tests. The cgroup v2 node enforces no limit, so there it is use that crosses.
    trigger = "cores=0.02" if site.cluster.cgroup2 else "throttledPercent=20"
    site.helm("upgrade", "--set", f"collector.retention=7d,agent.triggers.{trigger}",
              "--set", "agent.triggers.duration=3s,agent.offCpu=true")
    site.await_release()
    assert state() == before and before[0]


def test_the_plugin_looks_back_past_rollouts(site):
    def last(*target, function="serve_cart"):
        run = site.plugin(*target, "-n", "shop", "--last", "1h", "-o", "-")
        return Stacks(run.stdout).count(lambda stack: function in stack)

    # That ended before the upgrade replaced the agent.
    assert last("search", "-c", "helper", function="serve_sidecar") >= 5
    waits = ["search", "-e", "off-cpu", "--via", "agent"]
    eventually(lambda: last(*waits, function="[sleeping]"), "the agent's waits")

    old = site.cluster.get("pods", "-n", "shop", "-l", "app=cart")["items"][0]["metadata"]["name"]
    before = last("deploy/cart")
    site.kubectl("set", "env", "-n", "shop", "deploy/cart", "ROUND=2")
    site.kubectl("wait", "-n", "shop", "--for=delete", "pod", old, "--timeout=300s")
    assert last(old) > 0 and last("svc/front") >= before
    assert "no cpu samples" in site.plugin("shop/never", "--last", "1h", status=1).stderr


@pytest.mark.parametrize("language", ["c", "python", "java"])
def test_the_plugin_fetches_the_last_oom_kill(site, language):
    if site.cluster.cgroup2:
        pytest.skip("this node enforces no limits")
    name = f"greedy-{language}"
    assert "has no OOM kill" in site.plugin("shop/vault", "--oom", "-o", "-", status=1).stderr
    folders, command = leaks.spike(language)
    app = container("app", command) | {
        "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}, "limits": {"memory": "200Mi"}},
        "volumeMounts": [{"name": f"v{i}", "mountPath": folder, "readOnly": True}
                         for i, folder in enumerate(folders)]}
    site.cluster.apply(pod(name, [app], volumes=[{"name": f"v{i}", "hostPath": {"path": folder}}
                                                 for i, folder in enumerate(folders)]))
    eventually(lambda: any(status["restartCount"] for status in site.cluster.get(
        "pod", name, "-n", "shop")["status"].get("containerStatuses", [])), "the restart")
    eventually(lambda: '"done"' in site.api("captures", query=f'{{pod="{name}"}}'), "the capture")
    used = {"query": f'{{pod="{name}"}}', "event": "memory_limit"}
    assert json.loads(site.api("labels/container_id/values", **used)) == []
    site.kubectl("delete", "pod", name, "-n", "shop")
    run = site.plugin(f"shop/{name}", "--oom", "-o", "-")
    stacks = Stacks(run.stdout, run.stderr)
    assert any("export_all" in frame for frame in stacks.counts.most_common(1)[0][0]), stacks
    assert "at its cgroup's limit of 200.0 MiB" in run.stderr


def test_a_trigger(site):
    site.kubectl("delete", "-n", "shop", "deployment/cart", "pod/search", "--wait=false")
    site.cluster.apply(pod("hot", [container("app", ["/app/serve_search"], "20m")]))

    def triggered():
        return [capture for capture in json.loads(site.api("captures", query='{pod="hot"}'))
                if capture["state"] == "done"]

    (capture,) = eventually(triggered, "the trigger")
    assert capture["origin"] == "trigger"
    cause = "used" if site.cluster.cgroup2 else "was throttled"
    assert f"shop/hot/app {cause}" in capture["reason"]
    assert_only(site.stacks("", capture=capture["id"]), "serve_search")
