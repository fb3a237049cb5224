"""Kubernetes tokens, against a real API server: users see their namespaces, agents their node."""

import hashlib
import http.client
import json
import ssl
import subprocess
import time

import pytest
from rigs.certificates import issue
from rigs.clients import CPU, call
from rigs.cluster import eventually, kubernetes_tools
from rigs.collector import Fleet, openapi, own_loopback
from rigs.needs import need_module
from rigs.program import wait_for
from rigs.senders import exchange
from rigs.wire import Sample, store

RBAC = "/apis/rbac.authorization.k8s.io/v1"


class ApiServer:
    """etcd and kube-apiserver alone, on loopback. Reviews need no kubelet."""

    def __init__(self, folder):
        tools, self.host, self.folder = kubernetes_tools(), own_loopback(), folder
        issue(folder, "ca")
        issue(folder, "api", "ca", self.host)
        (folder / "tokens").write_text("admin,admin,1,system:masters\n")
        etcd = f"http://{self.host}:2379"
        commands = [
            [tools / "etcd", "--data-dir=etcd", "--unsafe-no-fsync", f"--listen-client-urls={etcd}",
             f"--advertise-client-urls={etcd}", f"--listen-peer-urls=http://{self.host}:2380"],
            [tools / "kube-apiserver", f"--etcd-servers={etcd}", f"--bind-address={self.host}",
             f"--advertise-address={self.host}", "--endpoint-reconciler-type=none",
             "--authorization-mode=RBAC", "--token-auth-file=tokens", "--tls-cert-file=api.crt",
             "--tls-private-key-file=api.key", "--service-account-issuer=test",
             "--service-account-key-file=api.crt", "--service-account-signing-key-file=api.key",
             "--service-cluster-ip-range=10.96.0.0/24"]]
        with (folder / "log").open("w") as log:
            self.processes = [subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env={})
                              for command in commands]

    def call(self, method, path, body=None):
        context = ssl.create_default_context(cafile=self.folder / "ca.crt")
        connection = http.client.HTTPSConnection(self.host, 6443, context=context, timeout=120)
        connection.request(method, path, body and json.dumps(body),
                           {"Authorization": "Bearer admin", "Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read()

    def ready(self):
        for process in self.processes:
            assert process.poll() is None, (self.folder / "log").read_text()
        try:
            return self.call("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def make(self, path, name, **fields):
        status, body = self.call("POST", path, {"metadata": {"name": name}} | fields)
        assert status == 201, body
        return json.loads(body)

    def token(self, account, **spec):
        path = f"/api/v1/namespaces/ops/serviceaccounts/{account}/token"
        return self.make(path, account, spec=spec)["status"]["token"]

    def account(self, name, role=None, namespace=None):
        """Gives a token once its role is in effect."""
        self.make("/api/v1/namespaces/ops/serviceaccounts", name)
        if role:
            self.make(f"{RBAC}/namespaces/{namespace}/rolebindings" if namespace
                      else f"{RBAC}/clusterrolebindings", name,
                      roleRef={"kind": "ClusterRole", "name": role},
                      subjects=[{"kind": "ServiceAccount", "namespace": "ops", "name": name}])
            asked = ({"group": "authentication.k8s.io", "resource": "tokenreviews",
                      "verb": "create"} if role.startswith("system:") else
                     {"group": "brazier.dev", "resource": "profiles", "verb": "get"})
            review = {"user": f"system:serviceaccount:ops:{name}",
                      "resourceAttributes": asked | {"namespace": namespace}}
            wait_for(lambda: self.make("/apis/authorization.k8s.io/v1/subjectaccessreviews", "",
                                       spec=review)["status"]["allowed"], "the role")
        return self.token(name)

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rbac")
    api, fleet = ApiServer(folder), Fleet(folder)
    try:
        eventually(api.ready, "the API server")
        for namespace in ("ops", "shop", "bank"):
            api.make("/api/v1/namespaces", namespace)
        for role, verbs in [("reader", ["get"]), ("on-call", ["get", "create"]),
                            ("owner", ["get", "delete"])]:
            api.make(f"{RBAC}/clusterroles", role, rules=[
                {"apiGroups": ["brazier.dev"], "resources": ["profiles", "captures"],
                 "verbs": verbs}])
        api.make(f"{RBAC}/clusterroles", "builder", rules=[
            {"apiGroups": ["brazier.dev"], "resources": ["profiles"], "verbs": ["get"]},
            {"apiGroups": ["brazier.dev"], "resources": ["debugfiles"], "verbs": ["create"]}])
        (folder / "token").write_text(api.account("collector", "system:auth-delegator"))
        tokens = {"reader": api.account("reader", "reader", "shop"),
                  "on-call": api.account("on-call", "on-call", "shop"),
                  "admin": api.account("admin", "on-call"), "nobody": api.account("nobody")}
        tokens["owner"] = api.account("owner", "owner", "shop")
        tokens["builder"] = api.account("builder", "builder", "bank")
        api.account("agent")
        api.make("/api/v1/nodes", "node-1")
        for name in ("agent", "nobody"):
            api.make("/api/v1/namespaces/ops/pods", name, spec={
                "nodeName": "node-1", "serviceAccountName": name,
                "containers": [{"name": "c", "image": "none"}]})
            tokens[f"{name}-pod"] = api.token(name, audiences=["brazier"], boundObjectRef={
                "apiVersion": "v1", "kind": "Pod", "name": name})
        collector = fleet.collector("--kubernetes-auth", "--agent-service-account", "ops/agent",
                                    "--kubernetes-url", f"https://{api.host}:6443",
                                    "--kubernetes-account-dir", folder)
        now = time.time()
        store(collector, [Sample(now, "main;public", {"namespace": "shop", "pod": "cart-0"}),
                          Sample(now, "main;secret", {"namespace": "bank", "secret": "secret"},
                                 attributes={"span_id": 16 * "a"}),
                          Sample(now, "secret", {"namespace": "bank"}, event="secret"),
                          Sample(now, "host;secret", {"process": "secret"}),
                          *(Sample(now - ago, "secret", {"namespace": "bank", "pod": "busy"},
                                   weight=10**9) for ago in range(120))],
              token=tokens["agent-pod"])
        yield api, collector, tokens
    finally:
        fleet.close()
        api.close()


def test_a_user_sees_only_allowed_namespaces_on_every_route(cluster):
    _, collector, tokens = cluster
    parameters = {"format": "folded", "function": "main", "base_query": "{}", "group_by": "secret"}
    checked = 0
    for path, route in openapi()["paths"].items():
        of_a_capture = "{id}" in path or path.endswith("/dump")
        if "get" not in route or route["get"].get("security") == [] or of_a_capture:
            continue
        path = path.replace("{name}", "process")
        own = {"format": "json"} if path.endswith("/findings") else {}
        admin, reader = (collector.request("GET", path, token=tokens[who], **parameters | own)
                         for who in ("admin", "reader"))
        assert (admin.status, reader.status) == (200, 403 if path.endswith("agents") else 200)
        assert "secret" not in str(reader.body).replace("'label': 'secret'", ""), path
        checked += "secret" in str(admin.body)
    assert checked == 12
    assert sum(collector.get("heatmap", token=tokens["reader"])["counts"]) == 1
    assert collector.folded(token=tokens["reader"]) == {"main;public": 1}
    assert collector.folded(token=tokens["nobody"]) == {}
    assert [collector.get("labels/span_id/values", token=tokens[who])
            for who in ("admin", "reader")] == [[16 * "a"], []]
    for query in ('{namespace=~"bank"}', '{namespace=""}', '{namespace="shop",namespace="bank"}'):
        assert collector.folded(token=tokens["reader"], query=query) == {}
    for name in ("query", "base_query"):
        refusal = collector.get("diff", 403, token=tokens["reader"], **{name: '{namespace="bank"}'})
        assert "may not get profiles.brazier.dev in the namespace bank" in refusal["error"]


def test_a_pipeline_uploads_debug_files_only_for_its_own_namespace(cluster):
    _, collector, tokens = cluster
    digest = hashlib.sha256(b"data").hexdigest()

    def post(who, namespace):
        return collector.request("POST", "debug-files/0123abcd", b"data", token=tokens[who],
                                 namespace=namespace, digest=digest, size=4, part=0).status

    assert [post("builder", namespace) for namespace in ("shop", "", "bank")] == [403, 403, 200]
    assert [post(who, "shop") for who in ("on-call", "admin", "nobody")] == [403, 403, 403]
    assert [len(collector.get("debug-files", token=tokens[who])["files"])
            for who in ("builder", "reader")] == [1, 0]


def test_grafana_sees_only_allowed_namespaces(cluster):
    _, collector, tokens = cluster
    asked = {"profileTypeID": CPU, "start": 1, "end": int(time.time() + 60) * 1000}
    for method, request in [
        ("ProfileTypes", {}), ("LabelNames", {}), ("LabelValues", {"name": "process"}),
        ("Series", {}), ("SelectMergeStacktraces", asked), ("SelectMergeProfile", asked),
        ("SelectSeries", asked | {"step": 86400 * 30, "groupBy": ["process"]}),
        ("SelectMergeSpanProfile", asked | {"spanSelector": [16 * "a"]}),
        ("Diff", {"left": asked, "right": asked}),
    ]:
        admin, reader = (call(collector, method, token=tokens[who], **request)
                         for who in ("admin", "reader"))
        assert "secret" in str(admin) and "secret" not in str(reader), method
        assert "code" not in reader
    sides = {"leftQuery": CPU, "rightQuery": CPU, "leftFrom": "now-1h", "rightFrom": "now-1h"}
    admin, reader = (exchange(collector, "GET", "/pyroscope/render-diff",
                              headers={"Authorization": f"Bearer {tokens[who]}"}, **sides)
                     for who in ("admin", "reader"))
    assert "secret" in str(admin) and "secret" not in str(reader) and "public" in str(reader)
    refusal = call(collector, "Series", token=tokens["reader"], matchers=['{namespace="bank"}'])
    assert refusal["code"] == "permission_denied"


def test_captures_follow_rbac(cluster, fleet, tmp_path):
    _, collector, tokens = cluster
    (tmp_path / "token").write_text(tokens["agent-pod"])
    agent = fleet.agent(collector.grpc, token=tmp_path / "token")
    wait_for(lambda: agent.tell().connected, "the agent")

    def start(who, query, status):
        order = {"query": query, "seconds": 60}
        return collector.post("captures", order, status, token=tokens[who])

    start("reader", '{namespace="shop"}', 403)
    for query in ('{namespace="bank"}', '{pod="cart-0"}', '{namespace=~"shop|bank"}'):
        start("on-call", query, 403)
    ours = start("on-call", '{namespace="shop"}', 202)
    theirs = start("admin", '{namespace="bank"}', 202)
    listed, = collector.get("captures", token=tokens["reader"])
    assert listed["id"] == ours["id"]
    collector.get(f"captures/{theirs['id']}", 404, token=tokens["on-call"])
    for route in ("tree", "dump"):
        collector.get(route, 404, capture=theirs["id"], token=tokens["on-call"])
    collector.post("uploads", b"a 1\n", 403, token=tokens["on-call"])
    collector.post("/ingest", b"a 1\n", 401, name="x", token=tokens["admin"])
    assert [collector.get("status", token=tokens[who])["can_capture"]
            for who in ("reader", "on-call")] == [False, True]


def test_deleting_follows_rbac(cluster):
    _, collector, tokens = cluster
    for who, query, status in [("admin", '{namespace="shop"}', 403),
                               ("owner", '{namespace="bank"}', 403),
                               ("owner", '{pod="cart-0"}', 403),
                               ("owner", '{namespace="shop"}', 200)]:
        answer = collector.request("DELETE", "profile", token=tokens[who], query=query,
                                   dry_run="true")
        assert answer.status == status, answer.body


def test_agents_prove_their_node(cluster):
    api, collector, tokens = cluster
    samples = [Sample(time.time() - 3600, "forged", {"node": "node-2", "pod": "forger"})]
    for token, node, why in [
        (tokens["agent-pod"], "node-2", "bound to the node node-1"),
        (tokens["nobody-pod"], "node-1", "not the agents' service account"),
        (api.token("agent", audiences=["brazier"]), "node-1", "names no node"),
        (api.token("agent"), "node-1", "not valid"),
    ]:
        with pytest.raises(need_module("grpc").RpcError, match=why):
            store(collector, samples, token=token, node=node)
    store(collector, samples, token=tokens["agent-pod"])
    assert collector.get("labels/node/values", token=tokens["admin"]) == ["node-1"]
    for token in (tokens["agent-pod"], "made-up"):
        collector.get("labels", 401, token=token)


def test_nobody_gets_in_while_the_api_is_out_of_reach(cluster, fleet):
    api, _, tokens = cluster
    collector = fleet.collector("--kubernetes-auth", "--kubernetes-url", f"https://{api.host}:1",
                                "--kubernetes-account-dir", api.folder)
    assert "cannot ask Kubernetes" in collector.get("labels", 503, token=tokens["admin"])["error"]
