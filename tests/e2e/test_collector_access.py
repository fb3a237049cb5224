"""Tokens, TLS and the rules for loopback."""

import re
import shutil
import ssl
import time

import pytest
from rigs.certificates import issue
from rigs.collector import openapi, own_loopback
from rigs.needs import need_module
from rigs.program import brazier, wait_for
from rigs.wire import Sample, store

AGENT, USER = "agent-secret", "user-secret"


@pytest.fixture
def guarded(fleet, tmp_path):
    (tmp_path / "agent").write_text(AGENT + "\n")
    (tmp_path / "user").write_text(USER + "\n")
    return fleet.collector("--agent-token-file", tmp_path / "agent",
                           "--user-token-file", tmp_path / "user",
                           wrapper=["env", "BRAZIER_DEBUG=1"])


def test_every_route_checks_its_token(guarded):
    for path, route in openapi()["paths"].items():
        for method in set(route) - {"parameters"}:
            def status(token):
                return guarded.request(method.upper(), re.sub("[{}]", "", path), token=token).status

            if route[method].get("security") == []:
                assert status("") == 200
                continue
            writes = path in ("/ingest", "/api/v1/debug-files/{id}")
            right, other = (AGENT, USER) if writes else (USER, AGENT)
            assert [status(t) for t in ("", right[:-1], right + "x", other)] == [401, 401, 401, 403]
            assert status(right) not in (401, 403) or method == "delete"  # a right of its own
    assert b"<html" in guarded.get("/").lower()


def test_only_the_agent_token_streams_and_no_token_is_logged(guarded):
    samples = [Sample(time.time(), "a")]
    for token, code in [(None, "UNAUTHENTICATED"), ("wrong-secret", "UNAUTHENTICATED"),
                        (USER, "PERMISSION_DENIED")]:
        with pytest.raises(need_module("grpc").RpcError, match=code):
            store(guarded, samples, token=token)
    store(guarded, samples, token=AGENT)
    assert guarded.folded(token=USER) == {"a": 1}
    assert b"secret" not in guarded.get("/metrics") + guarded.log.read_bytes()


def test_tokens_rotate_without_a_restart(guarded, fleet, tmp_path):
    (tmp_path / "mine").write_text("next-secret")
    agent = fleet.agent(guarded.grpc, token=tmp_path / "mine")
    agent.tell("window waiting 3")
    agent.wait_for_error("the token is not valid")
    (tmp_path / "agent").write_text(f"{AGENT}\nnext-secret\n")
    agent.drain()
    run = brazier("query", "{}", "--url", guarded.url, "--token-file", tmp_path / "user")
    assert run.stdout == "cart;main;waiting 3\n"
    (tmp_path / "user").write_text("\n")
    assert "--token-file" in brazier("query", "{}", "--url", guarded.url, status=1,
                                     env={"BRAZIER_TOKEN": USER}).stderr


def test_strangers_are_not_let_in_by_accident(tmp_path):
    (tmp_path / "empty").write_text("\n")
    for flags, status, why in [
        (["--grpc", "192.0.2.1:0"], 2, "--agent-token-file"),
        (["--http", "192.0.2.1:0", "--agent-token-file", "x"], 2, "--user-token-file"),
        (["--user-token-file", tmp_path / "empty"], 1, "holds no token"),
        # This gets as far as binding an address that no host has.
        (["--grpc", "192.0.2.1:0", "--no-auth"], 1, "cannot listen"),
    ]:
        assert why in brazier("collector", "--data", tmp_path, *flags, status=status).stderr


def test_loopback_refuses_foreign_hosts_and_origins(fleet):
    collector = fleet.collector()
    for host in ("localhost", "localhost:7041", "[::1]:80", "127.0.0.1:1"):
        collector.get("labels", headers={"Host": host, "Origin": f"http://{host}"})
    for headers in ({"Host": "evil.example"}, {"Host": "127.0.0.1.evil.example:7041"},
                    {"Origin": "http://evil.example"}, {"Origin": "null"},
                    {"Origin": f"http://{collector.host}:1"}):
        collector.get("labels", 403, headers=headers)
        collector.post("/ingest", b"a 1\n", 403, headers=headers, name="x")


def serve_tls(fleet, folder, *flags):
    host = own_loopback()
    for authority in ("ca", "other-ca"):
        issue(folder, authority)
        issue(folder, f"{authority}-server", authority, host)
        issue(folder, f"{authority}-client", authority)
    collector = fleet.collector("--tls-cert-file", folder / "ca-server.crt",
                                "--tls-key-file", folder / "ca-server.key", *flags, host=host)
    collector.tls = ssl.create_default_context(cafile=folder / "ca.crt")
    return collector


def test_tls_on_both_ports_follows_its_files(fleet, tmp_path):
    collector = serve_tls(fleet, tmp_path)
    trusting, other = (fleet.agent(collector.grpc, ca=tmp_path / f"{name}.crt")
                       for name in ("ca", "other-ca"))
    plain = fleet.agent(collector.grpc)
    for agent, name in [(trusting, "first"), (other, "second"), (plain, "never")]:
        agent.tell(f"window {name} 1")
    trusting.drain()
    other.wait_for_error(".")
    plain.wait_for_error(".")
    assert collector.folded() == {"main;first": 1}

    # Between the two steps the key does not fit, and the old pair stays in use.
    shutil.copy(tmp_path / "other-ca-server.crt", tmp_path / "ca-server.crt")
    collector.get("labels")
    shutil.copy(tmp_path / "other-ca-server.key", tmp_path / "ca-server.key")
    with pytest.raises(ssl.SSLCertVerificationError):
        collector.get("labels")
    other.wait_until_sent()
    run = brazier("query", "{}", "--url", collector.url, "--tls-ca-file", tmp_path / "other-ca.crt")
    assert run.stdout == "cart;main;first 1\ncart;main;second 1\n"


def test_tls_for_agents_alone(fleet, tmp_path):
    host = own_loopback()
    issue(tmp_path, "server", address=host)
    collector = fleet.collector("--tls-cert-file", tmp_path / "server.crt", "--tls-key-file",
                                tmp_path / "server.key", "--plain-http", host=host)
    plain = fleet.agent(collector.grpc)
    trusting = fleet.agent(collector.grpc, ca=tmp_path / "server.crt")
    plain.tell("window never 1")
    trusting.tell("window sent 1")
    trusting.drain()
    plain.wait_for_error(".")
    assert collector.url.startswith("http://") and collector.folded() == {"main;sent": 1}


def test_mutual_tls_on_both_ports(fleet, tmp_path):
    collector = serve_tls(fleet, tmp_path, "--tls-client-ca-file", tmp_path / "ca.crt")
    agents = {}
    for name in ("ca-client", "other-ca-client", None):
        files = {"cert": tmp_path / f"{name}.crt", "key": tmp_path / f"{name}.key"} if name else {}
        agents[name] = fleet.agent(collector.grpc, ca=tmp_path / "ca.crt", **files)
        agents[name].tell(f"window {name} 1")
    agents.pop("ca-client").drain()
    for stranger in agents.values():
        stranger.wait_for_error(".")

    collector.get("/readyz")
    assert "certificate" in collector.get("labels", 403)["error"]
    collector.tls.load_cert_chain(tmp_path / "other-ca-client.crt",
                                  tmp_path / "other-ca-client.key")
    with pytest.raises(OSError):
        collector.get("labels")
    collector.tls.load_cert_chain(tmp_path / "ca-client.crt", tmp_path / "ca-client.key")
    wait_for(lambda: collector.folded() == {"main;ca-client": 1}, "the certified agent's window")
