"""What the chart renders, and refuses to. test_cluster.py installs it."""

import os
import shutil
import subprocess

import pytest
import yaml
from rigs.cluster import kubernetes_tools
from rigs.needs import ROOT


@pytest.fixture(scope="module")
def env():
    return os.environ | {"PATH": f"{kubernetes_tools()}:{os.environ['PATH']}",
                         "KUBECONFIG": "/dev/null"}


def helm(env, values, *flags, chart=ROOT / "helm/brazier"):
    command = ["helm", "template", "prod", chart, "-n", "obs", "-f", "-", *flags]
    return subprocess.run(command, input=values, env=env, capture_output=True, text=True)


def render(env, values="{}", *flags, **options):
    run = helm(env, values, *flags, **options)
    assert run.returncode == 0, run.stderr
    return {(made["kind"], made["metadata"]["name"].removeprefix("prod-brazier-")): made
            for made in yaml.safe_load_all(run.stdout) if made}


def pod(objects, kind, name):
    return objects[kind, name]["spec"]["template"]["spec"]


def test_the_plain_manifests_are_current(env):
    generated = subprocess.check_output([ROOT / "scripts/manifests"], env=env, text=True)
    assert generated == (ROOT / "deploy/brazier.yaml").read_text(), "run scripts/manifests"
    assert "kind: Secret" not in generated


def test_every_version_is_the_programs():
    version = yaml.safe_load((ROOT / "helm/brazier/Chart.yaml").read_text())["appVersion"]
    assert f"VERSION {version} " in (ROOT / "CMakeLists.txt").read_text()
    for name in ("sidecar.yaml", "compose.yaml", "debug-container.yaml"):
        assert f":{version}" in (ROOT / "deploy" / name).read_text()


def test_least_privilege_by_default(env):
    objects = render(env)
    security = pod(objects, "DaemonSet", "agent")["containers"][0]["securityContext"]
    assert not security["privileged"] and security["readOnlyRootFilesystem"]
    assert "SYS_ADMIN" not in security["capabilities"]["add"]
    assert objects["ClusterRole", "obs-agent"]["rules"] == [
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list"]}]
    assert "pods/exec" not in str(objects["Role", "on-call"]["rules"])
    tokens = {objects["Secret", f"{who}-token"]["data"]["token"] for who in ("agent", "user")}
    assert len(tokens) == 2


def test_every_option_at_once(env):
    objects = render(env, """
        imagePullSecrets: [{name: registry}]
        priorityClassName: high
        openshift: true
        agent: {sysAdmin: true, tracefs: true, appArmorProfile: ours, podSelector: "a in (b, c)",
                attributes: [tenant, "a: b, c"]}
        tls: {secretName: certificate}
        ingress: {enabled: true, host: profiles.example.com, tlsSecretName: outer}
        networkPolicy: {enabled: true, usersFrom: [{namespaceSelector: {}}]}
        serviceMonitor: {enabled: true, labels: {release: prometheus}}
    """)
    agent, collector = pod(objects, "DaemonSet", "agent"), pod(objects, "Deployment", "collector")
    for spec in (agent, collector):
        assert spec["imagePullSecrets"] == [{"name": "registry"}]
        assert spec["priorityClassName"] == "high"
    security = agent["containers"][0]["securityContext"]
    allowed = objects["SecurityContextConstraints", "obs-agent"]["allowedCapabilities"]
    assert "SYS_ADMIN" in allowed and allowed == security["capabilities"]["add"]
    assert security["appArmorProfile"] == {"type": "Localhost", "localhostProfile": "ours"}
    assert "--pod-selector=a in (b, c)" in agent["containers"][0]["args"]
    assert {"--attribute=tenant", "--attribute=a: b, c"} <= set(agent["containers"][0]["args"])
    assert "runAsUser" not in collector["securityContext"]
    (certificate,) = (volume for volume in agent["volumes"] if volume["name"] == "tls")
    assert [item["key"] for item in certificate["secret"]["items"]] == ["ca.crt"]
    assert objects["ServiceMonitor", "collector"]["metadata"]["labels"]["release"] == "prometheus"
    assert len(objects["NetworkPolicy", "collector"]["spec"]["ingress"]) == 2
    assert objects["Ingress", "collector"]["spec"]["tls"][0]["hosts"] == ["profiles.example.com"]


def test_names_for_stripped_programs(env):
    objects = render(env, "agent: {debuginfodUrls: ['https://a.test', 'http://b.test:8002']}")
    agent = pod(objects, "DaemonSet", "agent")["containers"][0]
    values = {each["name"]: each.get("value") for each in agent["env"]}
    assert values["DEBUGINFOD_URLS"] == "https://a.test http://b.test:8002"
    assert {"name": "state", "mountPath": values["DEBUGINFOD_CACHE_PATH"]} in agent["volumeMounts"]
    assert "--debug-limit=1020M" in pod(objects, "Deployment", "collector")["containers"][0]["args"]


@pytest.mark.parametrize("values, field, allowed", [
    ("{}", {"type": "RuntimeDefault"}, None),
    ("openshift: true", {"type": "Unconfined"}, "unconfined"),
    ("{openshift: true, agent: {seccompProfile: ours.json}}",
     {"type": "Localhost", "localhostProfile": "ours.json"}, "localhost/ours.json"),
])
def test_seccomp(env, values, field, allowed):
    objects = render(env, values)
    security = pod(objects, "DaemonSet", "agent")["containers"][0]["securityContext"]
    assert security["seccompProfile"] == field
    if allowed:
        assert objects["SecurityContextConstraints", "obs-agent"]["seccompProfiles"] == [allowed]


def test_the_defaults_hold_under_the_first_releases_values(env, tmp_path):
    """As with `helm upgrade --reuse-values`, which does not read the new chart's values.yaml."""
    chart = shutil.copytree(ROOT / "helm/brazier", tmp_path / "chart")
    shutil.copy(ROOT / "tests/fixtures/chart-6038f39/values.yaml", chart)
    for objects in (render(env), render(env, chart=chart)):
        agent = pod(objects, "DaemonSet", "agent")
        assert agent["volumes"][0]["hostPath"]["path"] == "/var/lib/brazier-agents/obs/prod"
        assert "--tls-ca-file=/etc/brazier/tls/ca.crt" in agent["containers"][0]["args"]
        assert "tls.key" not in str(agent)
        assert "--plain-http" in pod(objects, "Deployment", "collector")["containers"][0]["args"]
        assert objects["Secret", "tls"]["data"].keys() == {"ca.crt", "tls.crt", "tls.key"}


def test_the_authority_can_be_handed_out_before_tls_is_on(env):
    objects = render(env, "tls: {enabled: false}")
    assert objects.pop(("Secret", "tls")) and "tls" not in str(objects)


def test_bound_tokens_need_a_cluster_that_names_their_node(env):
    assert "1.30" in helm(env, "auth: {kubernetes: true}", "--kube-version", "1.29.9").stderr
    render(env, "auth: {kubernetes: true}", "--kube-version", "v1.30.0-eks-036c24b")


def test_apparmor_before_its_field(env):
    daemon_set = render(env, "{}", "--kube-version", "1.28.0")["DaemonSet", "agent"]
    assert "appArmorProfile" not in str(daemon_set)
    annotations = daemon_set["spec"]["template"]["metadata"]["annotations"]
    assert list(annotations.values()) == ["unconfined"]


def test_agents_alone(env):
    objects = render(env, """{collector: {enabled: false}, auth: {agentSecret: theirs},
                              agent: {collectorAddress: "central:7040"}, tls: {secretName: ca}}""")
    assert {name for _, name in objects} == {"agent", "obs-agent"}


def test_agents_that_only_export(env):
    objects = render(env, '{collector: {enabled: false}, agent: {otlpAddress: "otel:4317"}}')
    agent = pod(objects, "DaemonSet", "agent")
    assert "--otlp=otel:4317" in agent["containers"][0]["args"]
    assert "--collector" not in str(agent) and "auth" not in str(agent)


@pytest.mark.parametrize("values, message", [
    ("{collector: {enabled: false}, agent: {otlpAddress: 'a:1', triggers: {cores: 2}}}",
     "triggers need a collector"),
    ("collector: {enabled: false}", "needs agent.collectorAddress"),
    ("agent: {collectorAddress: 'a:1'}", "set collector.enabled=false"),
    ("{collector: {enabled: false}, agent: {collectorAddress: 'a:1'}, auth: {agentSecret: a}}",
     "needs tls.secretName"),
    ("tls: {enabled: false, http: true}", "tls.enabled=false contradicts"),
    ("agent: {spoolOnNode: false, stateHostPath: /a}", "contradicts agent.stateHostPath"),
    ("agent: {namespaces: [a], excludeNamespaces: [a]}", "a is in both"),
    ("agent: {memoryBudgetMi: 256}", "at least 64Mi above"),
    ("collector: {persistence: {enabled: false, storageClass: fast}}", "contradicts"),
    ("auth: {agentSecret: one, userSecret: one}", "must differ"),
    ("ingress: {enabled: true}", "needs ingress.host"),
    ("{serviceMonitor: {enabled: true}, networkPolicy: {enabled: true}}", "usersFrom"),
    ("agent: {frequncy: 19}", "frequncy"),
    ("agent: {triggers: {throttledPercent: 150}}", "throttledPercent"),
    ("collector: {retention: 30}", "retention"),
])
def test_contradictions_fail(env, values, message):
    run = helm(env, values)
    assert run.returncode != 0 and message in run.stderr


def test_collectors_on_clickhouse_hold_no_volume(env):
    objects = render(env, """
        collector:
          replicas: 3
          persistence: {enabled: true}
          clickhouse: {urls: ["http://a:8123", "http://b:8123"], secretName: key,
                       ownAuthority: true}
    """)
    assert objects["Deployment", "collector"]["spec"]["replicas"] == 3
    assert not any(kind == "PersistentVolumeClaim" for kind, _ in objects)
    collector = pod(objects, "Deployment", "collector")
    assert {"name": "clickhouse", "secret": {"secretName": "key"}} in collector["volumes"]
    arguments = collector["containers"][0]["args"]
    assert "--clickhouse=http://a:8123,http://b:8123" in arguments
    assert not any(word.startswith(("--data", "--disk-limit")) for word in arguments)
    assert "need collector.clickhouse.urls" in helm(env, "collector: {replicas: 2}").stderr
