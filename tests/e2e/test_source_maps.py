"""Source maps from real tools: the reader alone, and Express in containers."""

import gzip
import json
import os
import re
import shutil
import subprocess
from collections import Counter

import pytest
from rigs.agent import nowhere
from rigs.binaries import line_of
from rigs.express import BUILDS, MORE_BUILDS, PROJECT, build_shop, run_tool, start_shop
from rigs.needs import MATRIX, matrix_only
from rigs.program import BUILD, wait_for
from rigs.runtimes import check_lines, check_share, only, plain, sample
from rigs.scripts import NODES
from rigs.stacks import Recorder, has_chain
from rigs.workloads import let_run

EVERY_BUILD = BUILDS + MORE_BUILDS if MATRIX else BUILDS[:1]
SERVER = PROJECT / "src/server.ts"
HANDLER = "handleCheckout (server.ts)"
# A function more, near the end of the bundle.
ADDED = ("server.ts", "const app =", "process.on('SIGUSR2', () => ask(9));\nconst app =")


def functions_in(paths, **options):
    return json.loads(run_tool("functions.js", *paths, **options))


def original_names(script, functions=(), status=0):
    lines = "".join(f"{each['start']} {each['end']} {each['name']}\n" for each in functions)
    run = subprocess.run([BUILD / "tests/original_names", script], input=lines, text=True,
                         capture_output=True, timeout=60)
    assert run.returncode == status, run.stderr
    return [line.split("\t") for line in run.stdout.splitlines()] if status == 0 else run.stderr


def copy_of(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "app", symlinks=True)
    tmp_path.chmod(0o755)
    return copy


@pytest.mark.parametrize("how", EVERY_BUILD)
def test_every_function_of_a_bundle(how):
    """TypeScript's parser says which functions each source has, and where."""
    folder = build_shop(how)
    script = folder / "dist/server.js"
    running = functions_in([script], cwd=folder)[str(script)]
    found = [(each, *answer) for each, answer in zip(running, original_names(script, running))
             if answer != [""]]
    written = functions_in({file for _, _, file, _ in found if (folder / file).exists()
                            and not file.endswith(".json")}, cwd=folder)
    verdicts = Counter()
    for function, name, file, line in found:
        there = {each[key] for each in written.get(file, ()) for key in ("name", "variable")
                 if each["first"] <= int(line) <= each["last"]}
        verdict = ("right" if name in there else "added by the tool" if not there else
                   "as it runs" if name == function["name"] else "wrong")
        verdicts[verdict] += 1
        if verdict in ("wrong", "as it runs"):
            print(verdict, function, name, file, line, there)
    print(verdicts, "of", len(running))
    assert verdicts["wrong"] == 0
    least = 0.9 if how == "unlinked" else 0.98  # a name that is dropped is only in the source
    assert verdicts["right"] >= least * (verdicts["right"] + verdicts["as it runs"])
    assert ("handleCheckout", "server.ts", line_of(SERVER, "START handleCheckout")
            ) in {(name, os.path.basename(file), int(line)) for _, name, file, line in found}


@pytest.mark.parametrize("how", [how for how in EVERY_BUILD if how != "inline"])
@pytest.mark.parametrize("newer", ["script", "map"])
def test_a_map_of_another_build_is_refused(how, newer, tmp_path):
    old, new = build_shop(how), build_shop(how, ADDED)
    script, its_map = (new, old) if newer == "script" else (old, new)
    shutil.copy(script / "dist/server.js", tmp_path)
    shutil.copy(its_map / "dist/server.js.map", tmp_path)
    assert "not from the same build" in original_names(tmp_path / "server.js", status=1)


def in_checkout(stack):
    return any(frame.endswith((" (cart.ts)", " (cart.js)")) for frame in plain(stack))


@pytest.mark.parametrize("how, version", [
    *((how, NODES[-1]) for how in EVERY_BUILD), ("inline", NODES[0]),
    *(("esbuild", version) for version in NODES[1:-1] if MATRIX)])
def test_express_has_its_own_names(containers, how, version, tmp_path):
    container = start_shop(containers, build_shop(how), version)
    stacks = sample(container, 1, "-o", tmp_path / "out.data", "-o", tmp_path / "out.pb.gz")
    sign = f"(anonymous) (server.ts:{line_of(SERVER, 'SIGN')})"
    assert stacks.share(lambda stack: sign in plain(stack)) > 0.05, stacks
    assert stacks.share(lambda stack: has_chain(
        plain(stack), HANDLER, "computeDiscount (cart.ts)", "sum (cart.ts)")) > 0.1, stacks
    assert stacks.share(lambda stack: "Cart (cart.ts)" in plain(stack)) > 0
    # Samples wait for the map, so only what the bundler has added keeps a minified name.
    check_share(stacks, lambda stack: not re.search(r"\b[\w$]+ \(server\.js\)", ";".join(stack)))
    routed = f"(layer.js);{HANDLER}"
    check_share(only(stacks, in_checkout), lambda stack: routed in ";".join(plain(stack)), 0.8)
    check_lines(tmp_path / "out.data", PROJECT / "src/cart.ts")
    files = gzip.decompress((tmp_path / "out.pb.gz").read_bytes()).decode("latin-1")
    top = r"\." if how.startswith("webpack") else "/app"
    assert re.search(rf"{top}/src/cart\.ts", files)
    assert re.search(r"/node_modules/express/lib/router/layer\.js", files)


def test_the_script_that_runs_is_what_counts(containers, tmp_path):
    """Both files are replaced by the next build's, which agree with each other."""
    folder = copy_of(build_shop(), tmp_path)
    container = start_shop(containers, folder)
    shutil.copytree(build_shop(edit=ADDED) / "dist", folder / "dist", dirs_exist_ok=True)
    stacks = sample(container, 0.6)
    assert ".ts" not in stacks.folded and "(server.js)" in stacks.folded
    assert re.search("not used for /app/dist/server.js: .* same build", stacks.log), stacks.log


@matrix_only
def test_a_huge_map_costs_only_its_own_names(containers, tmp_path):
    folder = copy_of(build_shop(), tmp_path)
    with (folder / "dist/server.js.map").open("w") as huge:
        huge.write('{"version":3,"sources":["a.ts"],"names":[],"mappings":"')
        huge.writelines("AAAA," * (1 << 20) for _ in range(48))
    victim, other = start_shop(containers, folder), start_shop(containers)
    with Recorder("--cgroup", containers.cgroup, "-F", 499) as recorder:
        let_run(victim.pid, 0.3)
        let_run(other.pid, 0.3)
    assert recorder.stacks.share(lambda stack: HANDLER in plain(stack)) > 0.1, recorder.stacks
    assert "(server.js)" in recorder.stacks.folded and "a.ts" not in recorder.stacks.folded
    assert "dropped" not in recorder.stacks.log, recorder.stacks.log


def test_through_the_agent(containers, start_agent):
    agent = start_agent(nowhere(), "--cgroup", containers.cgroup, "-F", "199").ready()
    target = ("--last", "1m", "-p", start_shop(containers).pid)
    wait_for(lambda: agent.record(*target).count(lambda stack: HANDLER in plain(stack)) > 20,
             "the handler's name")
