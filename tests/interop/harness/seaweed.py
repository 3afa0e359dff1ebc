"""SeaweedFS on loopback, as an S3 store with one bucket and one key."""

import json
import shutil
from pathlib import Path

from harness.processes import Spawn, free_port, run, until

BUCKET, KEY_ID, SECRET = "plant", "test-key", "test-secret"


class Seaweed:
    def __init__(self, folder: Path, spawn: Spawn) -> None:
        assert shutil.which("weed"), "install SeaweedFS, or micromamba so that tests/interop/run can"
        folder = folder / "seaweed"
        folder.mkdir()
        key = {"accessKey": KEY_ID, "secretKey": SECRET}
        identity = {"name": "jobs", "credentials": [key], "actions": ["Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        parts = ("master", "volume", "filer", "s3")
        ports = {f"{part}.{kind}": free_port() for part in parts for kind in ("port", "port.grpc")}
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 64,
            "volume.max": 20,
            "s3.config": folder / "s3.json",
            "s3.port.iceberg": 0,
        }
        self.process = spawn(
            "weed", "server", "-s3", *(f"-{name}={value}" for name, value in options.items()), cwd=folder
        )
        self.process.wait_for_port(ports["s3.port"])
        shell = "weed", "shell", f"-master=127.0.0.1:{ports['master.port']}.{ports['master.port.grpc']}"
        commands = f"s3.bucket.create -name {BUCKET}\ns3.bucket.list\n"
        until(lambda: BUCKET in run(*shell, input=commands, expect=None, cwd=folder).stdout, "the bucket")
        self.url = f"s3://{BUCKET}"
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
            "AWS_ALLOW_HTTP": "true",
            "AWS_REGION": "us-east-1",
            "AWS_ACCESS_KEY_ID": KEY_ID,
            "AWS_SECRET_ACCESS_KEY": SECRET,
        }
