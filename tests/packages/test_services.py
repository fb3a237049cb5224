"""The .deb's units under a real systemd, as PID 1 of a container with a network of its own."""

import pytest
from rigs.program import wait_for

UNITS = ["brazier-collector.service", "brazier-agent.service"]
CAPABILITIES = """BPF CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL MKNOD
    NET_ADMIN PERFMON SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_CHROOT SYS_PTRACE""".split()

FILES = {
    # Nothing of a usual boot, which would try to set up the machine.
    "etc/systemd/system/sysinit.target": "[Unit]\nDefaultDependencies=no\n",
    "etc/systemd/system/basic.target": "[Unit]\nWants=systemd-journald.service\n",
    "etc/systemd/journald.conf": "[Journal]\nReadKMsg=no\nAudit=\nStorage=volatile\n",
    "etc/systemd/system/busy.service":
        "[Service]\nExecStart=perl -e 'my @list = map { rand } 1 .. 1e4; @s = sort @list while 1'",
    # The one change to the units: a test may not sample the whole machine.
    "etc/systemd/system/brazier-agent.service.d/narrow.conf":
        "[Service]\nExecStart=\n"
        "ExecStart=/usr/bin/brazier agent --cgroup /system.slice/busy.service\n",
    "etc/default/brazier-agent": "BRAZIER_INTERVAL=1s\nBRAZIER_NODE=web-1\n",
}


@pytest.fixture
def machine(dist, fresh_root, containers):
    """Gives a function that runs a command there, and gives its output."""
    fresh_root.install("systemd", "man-db")
    fresh_root.add(dist.deb)
    for name, text in FILES.items():
        (fresh_root.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (fresh_root.folder / name).write_text(text)

    def edit(spec):
        spec["root"]["path"] = str(fresh_root.folder)
        spec["linux"]["namespaces"].append({"type": "cgroup"})
        spec["linux"]["readonlyPaths"] = ["/proc/sys"]
        spec["mounts"] += [
            {"destination": "/run", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
            {"destination": "/sys/fs/cgroup", "type": "cgroup2", "source": "cgroup2"}]

    container = containers.run(["/lib/systemd/systemd", "--unit=basic.target"], edit=edit,
                               env={"container": "other", "PATH": "/usr/sbin:/usr/bin"},
                               capabilities=CAPABILITIES, pod_uid="")

    def run(*words, check=True):
        done = container.exec(*words)
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout + done.stderr

    wait_for(lambda: run("systemctl", "is-active", "basic.target", check=False) == "active\n",
             "systemd")
    yield run
    print(run("journalctl", "--no-pager", check=False), container.log.read_text())


def test_install_run_upgrade_and_remove(dist, machine):
    def show(unit, name):
        return machine("systemctl", "show", "--value", "-p", name, unit).strip()

    def folded(*flags):
        return machine("brazier", "query", '{node="web-1"}', "--until", "now+1m", "-o", "-",
                       "--format", "folded", *flags, check=False)

    machine("dpkg", "--install", f"/root/{dist.deb.name}")
    assert machine("systemd-analyze", "verify", *UNITS) == ""
    assert [show(unit, "ActiveState") for unit in UNITS] == ["inactive"] * 2

    machine("systemctl", "start", "busy")
    machine("systemctl", "enable", "--now", *UNITS)
    wait_for(lambda: "perl_run;<main> (-e);Perl_pp_sort" in folded(), "samples", 120)
    before = [show(unit, "MainPID") for unit in UNITS]
    assert machine("stat", "-c", "%U", f"/proc/{before[0]}") == "brazier-collector\n"
    # Through the agent's socket, which its sandbox must not hide.
    assert "perl_run" in machine("brazier", "record", "--cgroup", "/system.slice/busy.service",
                                 "--last", "5m", "-o", "-", "--format", "folded")

    machine("systemctl", "stop", "brazier-agent")
    machine("dpkg", "--install", f"/root/{dist.deb.name}")
    assert show(UNITS[0], "MainPID") not in ("0", before[0])
    assert show(UNITS[1], "ActiveState") == "inactive"
    wait_for(lambda: "Perl_pp_sort" in folded(), "the samples from before the upgrade")
    assert [show(unit, "Result") for unit in UNITS] == ["success"] * 2

    machine("dpkg", "--purge", "brazier")
    assert [show(unit, "ActiveState") for unit in UNITS] == ["inactive"] * 2
    assert machine("find", "/etc/systemd", "-type", "l", "-name", "brazier*") == ""
    assert machine("ls", "/var/lib/brazier-collector/") != ""
