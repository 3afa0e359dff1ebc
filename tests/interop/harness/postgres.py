"""PostgreSQL on loopback. The user `gatecast` is let in only over TLS, with the password `right`."""

import os
import shutil
import tempfile
from pathlib import Path

from harness import certificates
from harness.processes import Spawn, free_port, run, until


def program(name: str) -> Path:
    return Path(shutil.which(name) or max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}")))


class Postgres:
    def __init__(self, spawn: Spawn) -> None:
        # It refuses to run as root, and another user cannot enter the test's own folder.
        user = {"user": "postgres", "cwd": "/"} if os.geteuid() == 0 else {}
        self._folder = tempfile.TemporaryDirectory()
        folder, self.port = Path(self._folder.name), free_port()
        authority = certificates.make(folder, "authority")
        identity = certificates.make(folder, "server", authority)
        identity.key.chmod(0o600)
        for path in [folder, identity.key] if user else []:
            shutil.chown(path, "postgres")
        data = folder / "data"
        run(program("initdb"), "--no-sync", "--username=admin", "--auth=trust", data, **user)
        rules = "host all admin 127.0.0.1/32 trust\nhostssl all gatecast 127.0.0.1/32 scram-sha-256\n"
        (data / "pg_hba.conf").write_text(rules)
        settings = {"listen_addresses": "127.0.0.1", "port": self.port, "unix_socket_directories": ""}
        settings |= {"ssl": "on", "ssl_cert_file": identity.certificate, "ssl_key_file": identity.key}
        options = [f"--{name}={value}" for name, value in settings.items()]
        self.process = spawn(program("postgres"), "-D", data, "--fsync=off", *options, **user)
        until(lambda: "ready to accept" in self.process.log(), "PostgreSQL")
        self.sql("CREATE USER gatecast SUPERUSER PASSWORD 'right'")
        self.keys = f'url = "postgres://gatecast@127.0.0.1:{self.port}/postgres"\n'
        self.keys += f'ca_file = "{authority.certificate}"\n'

    def sql(self, statements: str) -> str:
        url = f"postgres://admin@127.0.0.1:{self.port}/postgres"
        return run(program("psql"), url, "--no-psqlrc", "-At", "-c", statements).stdout.strip()

    def stop(self) -> None:
        self.process.stop()
        self._folder.cleanup()
