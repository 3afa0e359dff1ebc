"""A clean Debian made by debootstrap, booted with its own systemd, and the packages to install in it."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable
from pathlib import Path

import pytest

from harness.processes import REPOSITORY, Spawn, run, until
from harness.programs import binary

RELEASE = REPOSITORY / "deploy/release"
# Compressing a debug build takes minutes.
UNCOMPRESSED = {"DPKG_DEB_COMPRESSOR_TYPE": "none"}
FETCH = """
import sys, urllib.request
print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(sys.argv[1], timeout=10).status)
"""


def made_once(factory: pytest.TempPathFactory, name: str, make: Callable[[Path], object]) -> Path:
    """A folder that one worker fills, and all the workers of a session share."""
    base = factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.with_suffix(".done").exists():
            assert not folder.exists(), f"an earlier test failed to make {name}"
            make(folder)
            folder.with_suffix(".done").touch()
    return folder


def build_packages(folder: Path) -> None:
    programs = f"server={binary('GATECAST_BIN')}", f"edge-amd64={binary('GATECAST_EDGE_BIN')}"
    run(RELEASE, "--out", folder, *programs, "wheel", env=os.environ | UNCOMPRESSED, timeout=900)


def bootstrap(root: Path) -> None:
    """This machine's own release of Debian, from the mirror that its apt uses."""
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirrors = run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Release: {suite}").stdout.split()
    assert mirrors, f"apt knows no mirror of {suite}: run apt-get update"
    options = "--variant=minbase", "--include=ca-certificates,systemd"
    # In a mount namespace of its own, so that nothing stays mounted in the root if it fails.
    run("unshare", "--mount", "debootstrap", *options, suite, root, mirrors[0], timeout=900)
    # How this machine reaches the mirror, such as through a proxy.
    settings = run("apt-config", "dump").stdout.splitlines(keepends=True)
    reach = [line for line in settings if line.startswith(("Acquire::http", "Acquire::Check-"))]
    (root / "etc/apt/apt.conf.d/mirror").write_text("".join(reach))
    shutil.rmtree(root / "var/cache/apt/archives")


def child_cgroups() -> list[Path]:
    """New control groups below this process's own, in the hierarchies that systemd manages."""
    own = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    mounts = {"name=systemd": "systemd", "": "unified"} if "name=systemd" in own else {"": ""}
    name = f"gatecast-test-{uuid.uuid4().hex}"
    parents = [Path("/sys/fs/cgroup", mount, own[kind].lstrip("/")) for kind, mount in mounts.items()]
    return [parent / name for parent in parents if parent.is_dir()]


class Machine:
    """`root`, booted with no network but its own loopback. Its changes are kept in memory.

    `shown` maps paths in the machine to folders outside it, which it can read.
    """

    def __init__(self, root: Path, shown: dict[str, Path], spawn: Spawn) -> None:
        # systemd takes over the group that it starts in, so machines cannot share one.
        self._cgroups = child_cgroups()
        for cgroup in self._cgroups:
            cgroup.mkdir()
        join = "".join(f"echo $$ >'{cgroup}/cgroup.procs'; " for cgroup in self._cgroups)
        self._nspawn = spawn(
            *("sh", "-ec", f'{join}exec "$@"', "sh"),
            *("systemd-nspawn", "--boot", "--directory", root, "--volatile=overlay", "--private-network"),
            *("--register=no", "--keep-unit", "--console=read-only", "--machine", self._cgroups[0].name),
            *(f"--bind-ro={outside}:{inside}" for inside, outside in shown.items()),
            stdin=subprocess.DEVNULL,
            env={"PATH": os.environ["PATH"], "SYSTEMD_NSPAWN_LOCK": "0"},
        )

    def wait_for_boot(self) -> None:
        self._init = until(self._find_init, "the machine's systemd")
        ask = "systemctl is-system-running"
        until(lambda: self.sh(ask, expect=None).strip() in ("running", "degraded"), "the boot")

    def _find_init(self) -> str | None:
        assert self._nspawn.child.poll() is None, self._nspawn.log()
        return run("pgrep", "-xP", self._nspawn.child.pid, "systemd", expect=None).stdout.strip()

    def sh(self, script: str, expect: int | None = 0) -> str:
        """Runs a script as root, and gives all that it printed."""
        enter = "nsenter", "--target", self._init, "--mount", "--pid", "--net", "--ipc", "--uts"
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "DEBIAN_FRONTEND": "noninteractive"}
        return run(*enter, "bash", "-ec", f"exec 2>&1\n{script}", expect=expect, env=environment).stdout

    def answers(self, url: str) -> bool:
        fetch = "nsenter", "--target", self._init, "--net", sys.executable, "-c", FETCH, url
        return run(*fetch, expect=None).stdout == "200\n"

    def show(self, unit: str, name: str) -> str:
        return self.sh(f"systemctl show --value --property {name} {unit}").strip()

    def program_of(self, unit: str) -> str:
        """The file that a service runs. It ends in "(deleted)" if that has been replaced since."""
        return self.sh(f"readlink /proc/{self.show(unit, 'MainPID')}/exe").strip()

    def active_units(self) -> set[str]:
        listed = self.sh("systemctl list-units --plain --no-legend --state active,activating 'gatecast*'")
        return {line.split()[0] for line in listed.splitlines()}

    def enabled_units(self) -> set[str]:
        return set(self.sh("find /etc/systemd/system -type l -name 'gatecast*' -printf '%f\n'").split())

    def shut_down(self) -> None:
        if self._nspawn.child.poll() is None:
            self._nspawn.stop()
        for cgroup in self._cgroups:
            run("find", cgroup, "-depth", "-type", "d", "-delete")
