"""What deploy/release builds: installed, upgraded and removed under systemd, and made into an image."""

import json
import os
import re
import shutil
import tomllib
import zipfile

import pytest
from harness.debian import RELEASE, Machine, bootstrap, build_packages, made_once
from harness.processes import REPOSITORY, run, until

VERSION = tomllib.loads((REPOSITORY / "Cargo.toml").read_text())["workspace"]["package"]["version"]
SERVER, GATEWAY = (f"{name}_{VERSION}_amd64.deb" for name in ("gatecast", "gatecast-edge"))
WHEEL = f"gatecast_spark-{VERSION}-py3-none-any.whl"
TIMERS = {f"gatecast-{job}.timer" for job in ("run", "weather", "train", "maintain", "status")}
INSTALL = f"apt-get install -y /dist/{SERVER} /dist/{GATEWAY}"
GATECAST = "runuser -u gatecast -- gatecast --config /etc/gatecast/gatecast.toml"
HEALTH = "http://127.0.0.1:8080/health"
DATA = "find /etc/gatecast /var/lib/gatecast{,-edge} -type f -printf '%u ' -exec sha256sum {} ';' | sort"

# The first release's lake and spool, where its manual put them. No plant or broker answers the gateway.
ADD_RELEASED_DATA = """
cp -r /release-1/lake /var/lib/gatecast/
sed 's#^uri = .*#uri = "/var/lib/gatecast/lake"#' /release-1/gatecast.toml > /etc/gatecast/gatecast.toml
mkdir /var/lib/gatecast-edge/hill
cp -r /release-1/spool /var/lib/gatecast-edge/hill/
cat > /etc/gatecast/gateway.toml <<END
gateway = { id = "hill", state_dir = "/var/lib/gatecast-edge" }
broker = { url = "mqtt://127.0.0.1:1883" }
[[modbus]]
url = "tcp://127.0.0.1:502"
device = [{ unit = 1, asset = "hill", sunspec = "meter" }]
END
chown -R gatecast: /var/lib/gatecast
chown -R gatecast-edge: /var/lib/gatecast-edge
chmod o+x /etc/gatecast
"""
# The steps of 0.1.0's manual. Today's programs stand in for that release's, which would take long to build.
INSTALL_BY_HAND = f"""
for package in /dist/*.deb; do
    dpkg-deb --fsys-tarfile $package | tar -xC /usr/local --strip-components 2 ./usr/bin
done
useradd --system --home-dir /var/lib/gatecast --shell /usr/sbin/nologin gatecast
useradd --system --groups dialout --create-home --home-dir /var/lib/gatecast-edge gatecast-edge
install -d -m 700 -o gatecast -g gatecast /var/lib/gatecast
install -d -m 750 -g gatecast /etc/gatecast
install -m 644 /release-1/units/* /etc/systemd/system/
{ADD_RELEASED_DATA}
"""


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    return made_once(tmp_path_factory, "dist", build_packages)


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("only root can make and boot a clean Debian")
    return made_once(tmp_path_factory, "debian", bootstrap)


@pytest.fixture
def machine(debian, dist, spawn):
    machine = Machine(debian, {"/dist": dist, "/release-1": REPOSITORY / "tests/release-1"}, spawn)
    try:
        machine.wait_for_boot()
        yield machine
        print(machine.sh("journalctl --unit 'gatecast*' --lines 60"))
    finally:
        machine.shut_down()


def assert_released_data_is_in_use(machine, telemetry):
    until(lambda: machine.answers(HEALTH), "the desk")
    assert sorted(machine.sh(f"{GATECAST} show bronze/telemetry --format csv").splitlines()) == telemetry
    machine.sh("cd /release-1/spool; for f in *.batch; do cmp $f /var/lib/gatecast-edge/hill/spool/$f; done")
    status = "runuser -u gatecast-edge -- gatecast-edge status --json 2>/dev/null"
    assert json.loads(until(lambda: machine.sh(status, expect=None), "a status"))["spool"]["batches"] >= 5


def released_telemetry(machine):
    lines = machine.sh(f"{GATECAST} show bronze/telemetry --format csv").splitlines()
    assert len(lines) > 100
    return sorted(lines)


def test_the_release_files_have_checksums_licences_and_library_dependencies(dist):
    checked = run("sha256sum", "--check", "SHA256SUMS", cwd=dist).stdout
    assert set(checked.splitlines()) == {f"{name}: OK" for name in (SERVER, GATEWAY, WHEEL)}
    in_wheel = {name.split("/")[-1] for name in zipfile.ZipFile(dist / WHEEL).namelist()}
    assert {"_driver.py", "py.typed", "LICENSE-MIT", "LICENSE-APACHE"} <= in_wheel
    for package in (SERVER, GATEWAY):
        assert re.search(r"libc6 \(>= 2\.\d+\)", run("dpkg-deb", "--field", dist / package, "Depends").stdout)


def test_the_release_script_refuses_what_it_cannot_package(tmp_path, gatecast_edge_bin):
    for argument, message in [
        ("sever", "is not a part"),
        (f"server={tmp_path}/absent", "there is no program"),
        (f"server={gatecast_edge_bin}", f"this release needs gatecast {VERSION}"),
    ]:
        assert message in run(RELEASE, "--out", tmp_path, argument, expect=2).stderr
    assert not list(tmp_path.iterdir())


def test_installing_starts_nothing_and_brings_all_that_a_first_forecast_needs(machine):
    # The gateway's user cannot enter the folder that was made for the server's.
    machine.sh(f"apt-get install -y /dist/{SERVER}")
    assert "chmod o+x /etc/gatecast" in machine.sh(f"apt-get install -y /dist/{GATEWAY}")
    assert machine.active_units() == machine.enabled_units() == set()
    assert machine.sh("stat -c '%a %U:%G' /var/lib/gatecast{,-edge} /etc/gatecast").splitlines() == [
        "700 gatecast:gatecast",
        "700 gatecast-edge:gatecast-edge",
        "750 root:gatecast",
    ]
    assert "dialout" in machine.sh("id gatecast-edge")
    assert "gatecast" not in machine.sh("systemd-analyze verify /lib/systemd/system/gatecast*")
    shipped = set(machine.sh("cd /lib/systemd/system; ls gatecast*").split())
    assert shipped == {unit.name for unit in (REPOSITORY / "deploy/systemd").iterdir()}
    for name in ("gatecast", "gatecast-edge"):
        assert name in machine.sh(f". /usr/share/bash-completion/completions/{name}; complete -p {name}")
        machine.sh(f"cd /usr/share; ls zsh/vendor-completions/_{name} fish/vendor_completions.d/{name}.fish")
    machine.sh("cd /usr/share/gatecast; ls mosquitto/gatecast.{conf,acl} markets/*.toml prometheus/rules.yml")
    notices = machine.sh("zcat /usr/share/doc/gatecast-edge/third-party-licences.gz")
    assert re.search(r"^serialport \S+: MPL-2.0  https://", notices, re.M)
    assert "Mozilla Public License" in notices and "deltalake" not in notices
    machine.sh("gatecast-edge --config /usr/share/gatecast-edge/gateway.toml check")

    machine.sh("""
        sed 's#^uri = "lake"#uri = "/var/lib/gatecast/lake"#' /usr/share/gatecast/gatecast.toml \
            > /etc/gatecast/gatecast.toml
        systemctl start gatecast-run.timer gatecast-status.timer gatecast-serve
        systemctl enable --now gatecast
    """)
    until(lambda: "hill" in machine.sh(f"{GATECAST} show gold/forecast_latest", expect=None), "a forecast")
    until(lambda: machine.answers(HEALTH), "the desk")
    assert machine.active_units() & (TIMERS | {"gatecast-serve.service"}) == {"gatecast-status.timer"}
    machine.sh("systemctl stop gatecast")
    assert (machine.show("gatecast", "Result"), machine.show("gatecast", "NRestarts")) == ("success", "0")


def test_an_upgrade_restarts_what_was_running_and_a_purge_keeps_the_data(machine):
    machine.sh(f"{INSTALL}\n{ADD_RELEASED_DATA}")
    telemetry = released_telemetry(machine)
    # The gateway runs without being enabled, a timer is enabled without running, and training takes long.
    machine.sh(r"""
        mkdir /etc/systemd/system/gatecast-train.service.d
        printf '[Service]\nExecStart=\nExecStart=sleep 1h\n' \
            > /etc/systemd/system/gatecast-train.service.d/long.conf
        systemctl enable --now gatecast
        systemctl start gatecast-edge
        systemctl enable gatecast-status.timer
        systemctl start --no-block gatecast-train
    """)
    assert_released_data_is_in_use(machine, telemetry)
    active, enabled = machine.active_units(), machine.enabled_units()
    training = machine.show("gatecast-train", "MainPID")
    assert active == {"gatecast.service", "gatecast-edge.service", "gatecast-train.service"}

    machine.sh("""
        mkdir /newer
        for package in /dist/*.deb; do
            dpkg-deb --raw-extract $package /unpacked
            sed -i 's/^Version: .*/&+1/' /unpacked/DEBIAN/control
            dpkg-deb -Znone --build /unpacked /newer
            rm -r /unpacked
        done
        apt-get install -y /newer/*.deb
    """)
    assert (machine.active_units(), machine.enabled_units()) == (active, enabled)
    assert machine.show("gatecast-train", "MainPID") == training
    for name in ("gatecast", "gatecast-edge"):
        assert machine.sh(f"dpkg-query --show {name}").split() == [name, f"{VERSION}+1"]
        assert machine.program_of(name) == f"/usr/bin/{name}"
    assert_released_data_is_in_use(machine, telemetry)

    machine.sh("apt-get remove -y gatecast gatecast-edge")
    assert machine.active_units() == set()
    data = machine.sh(DATA)
    machine.sh("apt-get purge -y gatecast gatecast-edge")
    assert machine.sh(DATA) == data
    assert machine.enabled_units() == set()
    assert machine.sh("find /usr -name '*gatecast*'") == ""

    machine.sh(f"{INSTALL}\nsystemctl start gatecast-serve gatecast-edge")
    assert_released_data_is_in_use(machine, telemetry)


def test_the_packages_take_over_from_the_first_release_installed_by_hand(machine):
    machine.sh(INSTALL_BY_HAND)
    telemetry, users = released_telemetry(machine), machine.sh("id gatecast gatecast-edge")
    enabled = TIMERS | {"gatecast-serve.service", "gatecast-edge.service"}
    # That manual had its readers edit this unit. One more server runs outside systemd.
    stray = machine.sh(f"""
        sed -i 's/gatecast serve$/& --listen 127.0.0.1:8443/' /etc/systemd/system/gatecast-serve.service
        systemctl enable --now {" ".join(enabled)} 2>/dev/null
        setpriv --reuid gatecast --regid gatecast --clear-groups \
            gatecast --config /etc/gatecast/gatecast.toml serve &>/dev/null &
        echo $!
    """).strip()
    assert_released_data_is_in_use(machine, telemetry)
    assert machine.program_of("gatecast-edge") == "/usr/local/bin/gatecast-edge"

    printed = machine.sh(INSTALL)
    assert "/etc/systemd/system/gatecast-serve.service is not as release 0.1.0 had it" in printed
    assert f"process {stray} still runs the old program" in printed
    assert f"process {machine.show('gatecast-serve', 'MainPID')} " not in printed
    assert machine.program_of("gatecast-serve") == "/usr/bin/gatecast"
    assert machine.program_of("gatecast-edge") == "/usr/bin/gatecast-edge"
    assert machine.sh("realpath $(command -v gatecast)") == "/usr/bin/gatecast\n"
    assert machine.sh("cd /etc/systemd/system; ls -d gatecast*") == "gatecast-serve.service\n"
    assert machine.sh("find /etc/systemd/system -xtype l -name 'gatecast*'") == ""
    assert machine.enabled_units() == enabled <= machine.active_units()
    assert machine.sh("id gatecast gatecast-edge") == users
    machine.sh(
        "cd /var/backups; ls gatecast-by-hand/gatecast{,-run.timer} gatecast-edge-by-hand/gatecast-edge"
    )
    until(lambda: machine.answers(HEALTH.replace("8080", "8443")), "the desk at its edited address")
    machine.sh("systemctl start gatecast-run")

    # The manual's steps from the timers to the one service.
    machine.sh(f"""
        kill {stray}
        systemctl disable --now gatecast-{{run,weather,train,maintain}}.timer gatecast-{{serve,continuous}}
        systemctl enable --now gatecast
    """)
    until(lambda: machine.sh(f"test -e /proc/{stray}/exe || echo gone"), "the stray server's end")
    assert_released_data_is_in_use(machine, telemetry)

    machine.sh("apt-get purge -y gatecast gatecast-edge")
    assert machine.active_units() == set()
    assert machine.sh("ls /usr/local/bin") == ""


@pytest.fixture
def buildah(tmp_path):
    """The command, with storage of its own. Whatever it mounts ends with its namespace."""
    storage = tmp_path / "storage"
    settings = "--root", storage / "root", "--runroot", storage / "run"
    yield "unshare", "--mount", "env", "BUILDAH_ISOLATION=chroot", "buildah", *settings
    shutil.rmtree(storage, ignore_errors=True)


def test_the_image_starts_by_its_default_command_and_not_as_root(debian, dist, buildah, spawn, tmp_path):
    base = run(*buildah, "from", "scratch").stdout.strip()
    run(*buildah, "add", base, debian, "/")
    run(*buildah, "commit", "--rm", base, "localhost/base")
    recipe = "--file", REPOSITORY / "deploy/Containerfile", "--build-arg", "BASE=localhost/base"
    run(*buildah, "build", "--pull-never", *recipe, "--tag", "localhost/gatecast", dist, timeout=900)
    image = json.loads(run(*buildah, "inspect", "localhost/gatecast").stdout)["OCIv1"]["config"]
    container = run(*buildah, "from", "--pull-never", "localhost/gatecast").stdout.strip()

    config, state = tmp_path / "config", tmp_path / "state"
    run("install", "-d", "-o", "10001", config, state)
    example = (REPOSITORY / "deploy/kubernetes/gatecast.toml").read_text()
    (config / "gatecast.toml").write_text(example.replace("s3://example-bucket", "/var/lib/gatecast"))
    volumes = "--volume", f"{config}:/etc/gatecast:ro", "--volume", f"{state}:/var/lib/gatecast"
    # It listens on every address and fetches weather, so it gets an empty network.
    apart = "unshare", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"
    server = spawn(*apart, *buildah, "run", *volumes, container, "--", *image["Entrypoint"], *image["Cmd"])

    def forecast_files():
        assert server.child.poll() is None, server.log()
        return list(state.glob("lake/gold/forecast_latest/*.parquet"))

    assert until(forecast_files, "a forecast")[0].stat().st_uid == 10001
    until(lambda: "http://0.0.0.0:8080" in server.log(), "the desk")
