"""Showing people their own code, on real frameworks: --frames, paths, annotate and source."""

import json
import re
import shutil
import subprocess

import pytest
from rigs import express, shops
from rigs.needs import ROOT, matrix_only, need_tool
from rigs.program import brazier
from rigs.scripts import PYTHONS, start_python
from rigs.stacks import Stacks, need_sampler
from rigs.viewer import viewer
from rigs.workloads import SOURCES

PLUMBING = re.compile(r"^(\[python|_?Py[A-Z_]|clone3|start_thread|Thread\._bootstrap)")


def record_both(words, folder):
    """Before and after the regression. Gives the first one's summary."""
    need_sampler("bpf")
    summaries = []
    for name, env in ("before", {}), ("after", {"AUDIT": "1"}):
        with shops.busy_shop(words, folder, **env) as pid:
            summaries.append(shops.record_shop(pid, folder / f"{name}.data").stderr)
    return summaries[0]


def check_first_sight(folder, handler, regression, source, line):
    need_tool("chromium-headless-shell")
    with viewer("before.data", "after.data", "--source-dir", source, cwd=folder) as url:
        seen = json.loads(subprocess.check_output(
            [ROOT / "scripts/ui-run", "first_sight", url, handler], text=True))
    print(seen)
    assert any(handler in label for label in seen["graph"])
    assert regression in seen["change"]
    assert re.search(rf"{line}\s+[\d.]+%\s+[\d.]+%", seen["lines"])
    return seen


def folded(path, *flags):
    return Stacks(brazier("fold", "--group-by", "none", *flags, path).stdout)


def test_django(tmp_path, own_network, fleet):
    summary = record_both(shops.django(tmp_path), tmp_path)
    top = re.findall(r"%\s+[\d.]+%  (.*)", summary)
    assert len(top) == 10 and not any(map(PLUMBING.search, top)), summary
    seen = check_first_sight(tmp_path, "show_cart", "audit_cart (", shops.SHOPS, "LINE show_cart")
    assert "show_cart (django/shop/views.py)" in seen["graph"]

    path = tmp_path / "before.data"
    everything, language, own = (folded(path, *flags) for flags in
                                 ([], ["--frames", "language"], ["--frames", "own"]))
    assert everything.total == language.total == own.total
    assert everything.share(lambda stack: any(map(PLUMBING.search, stack))) > 0.9
    scripted = [stack for stack in language.counts if any(".py)" in frame for frame in stack)]
    assert not [frame for stack in scripted for frame in stack if frame.startswith("_PyObject_")]
    handled = everything.having("show_cart (views.py)")
    assert handled == own.share(lambda stack: stack[0] == "show_cart (views.py)") > 0.1
    assert own.share(lambda stack: stack[-1].endswith("(views.py)")) > 0.95 * handled
    assert folded(path, "--focus", "^show_cart ").total == round(handled * everything.total)
    assert folded(path, "--ignore", "^show_cart ").total == round((1 - handled) * everything.total)

    # The collector gives the same, and links the program's own lines, and Django's.
    collector = fleet.collector(
        "--source-url", "/usr/lib/python3/dist-packages=https://example.com/django/{path}",
        "--source-url", f"{shops.SHOPS}=https://example.com/{{workload}}/{{path}}#L{{line}}")
    collector.post("/ingest", path.read_bytes(), name="shop{workload=a b}")
    asked = brazier("query", "{}", "--url", collector.url, "--frames", "own", "--group-by", "none")
    assert Stacks(asked.stdout).counts == own.counts
    for function, link in (("show_cart (django/shop/views.py)", r"a%20b/django/shop/views.py#L\d+"),
                           ("ForNode.render (django/template/defaulttags.py)",
                            "django/django/template/defaulttags.py")):
        lines = collector.get("sandwich", function=function, paths="true")["lines"]
        assert re.fullmatch(f"https://example.com/{link}", lines[0]["url"])
    assert "frames: give all" in collector.get("tree", frames="mine", status=400)["error"]


@matrix_only
@pytest.mark.parametrize("name, handler, regression", [("go", "ShowCart", "auditCart"),
                                                       ("tomcat", "showCart", "auditCart")])
def test_others(tmp_path, own_network, name, handler, regression):
    record_both(getattr(shops, name)(tmp_path), tmp_path)
    check_first_sight(tmp_path, handler, regression, shops.SHOPS, f"LINE {handler}")


@matrix_only
def test_minified_express(containers, tmp_path):
    for name, suspicion in ("before", 0), ("after", 100):
        container = express.start_shop(containers, suspicion=suspicion)
        shops.record_shop(container.pid, tmp_path / f"{name}.data")
        container.remove()
    check_first_sight(tmp_path, "handleCheckout", "scoreFraud", express.PROJECT,
                      "LINE handleCheckout")


def test_annotate(containers, tmp_path):
    container = start_python(containers, PYTHONS[-1], "chain.py")
    source = SOURCES / "python/chain.py"
    number, text = next((n, text) for n, text in enumerate(source.read_text().splitlines(), 1)
                        if text.endswith("LINE fetch"))
    hot = rf" (100|9\d\.\d)% +{number}  {re.escape(text)}\n"
    live = brazier("annotate", "--cgroup", container.cgroup, "-d", "0.5s", "fetch").stdout
    assert "\n/app/chain.py\n" in live and re.search(hot, live) and "another" not in live, live

    profile, checkout = tmp_path / "out.data", tmp_path / "checkout"
    brazier("record", "--cgroup", container.cgroup, "-d", "0.5s", "-o", profile)
    container.remove()

    def annotate(*words, **options):
        return brazier("annotate", "-i", profile, *words, **options)

    assert "give a checkout with --source-dir" in annotate("fetch").stdout
    assert "is in none of the" in annotate("absent", status=1).stderr
    (checkout / "a").mkdir(parents=True)
    (checkout / "chain.py").write_text("A namesake.\n")
    copy = checkout / "a/chain.py"
    copy.write_bytes(b"\xef\xbb\xbf" + source.read_bytes().replace(b"\n", b"\r\n"))
    assert re.search(hot, annotate("fetch", "--source-dir", checkout).stdout)
    copy.write_text(source.read_text().replace("LINE fetch", "\x1b[2J"))
    assert "# \\x1b[2J" in annotate("fetch", "--source-dir", checkout).stdout
    shutil.copytree(checkout / "a", checkout / "b")
    assert "give a narrower folder" in annotate("fetch", "--source-dir", checkout).stdout
    copy.write_text("\n" * 20 + source.read_text())
    assert "may be another version's" in annotate("fetch", "--source-dir", copy.parent).stdout
    copy.unlink()
    copy.symlink_to(source)
    assert "has no /app/chain.py" in annotate("fetch", "--source-dir", copy.parent).stdout


def test_a_link_cannot_leave_its_host(tmp_path):
    for pattern in "javascript:{path}", "https://{workload}/{path}", "https://example.com{path}":
        refusal = brazier("collector", "--data", tmp_path, "--source-url", pattern, status=2)
        assert "give a pattern such as" in refusal.stderr
