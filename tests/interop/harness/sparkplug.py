"""The Sparkplug node hill/scada, played by pysparkplug."""

import json
import subprocess
from pathlib import Path
from typing import Any

from harness.plant_broker import PlantBroker
from harness.programs import binary

Fields = dict[str, Any]


def metric(name: str | None, value: object, kind: str = "DOUBLE", **more: object) -> Fields:
    return {"name": name, "value": value, "type": kind, **more}


def bd_seq(number: int) -> Fields:
    return metric("bdSeq", number, "INT64")


class Node:
    """`call` drives pysparkplug's own edge node. `send` publishes one message that it encodes."""

    def __init__(self, plant: PlantBroker) -> None:
        python = binary("GATECAST_SPARKPLUG_VENV") / "bin/python"
        # Isolated, or the harness's modules would hide the standard ones.
        command = [str(python), "-I", str(Path(__file__).with_name("sparkplug_peer.py"))]
        self._child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._plant = plant
        self.seq = 0

    def call(self, *call: object) -> Any:
        assert self._child.stdin and self._child.stdout
        print(json.dumps(call), file=self._child.stdin, flush=True)
        return json.loads(self._child.stdout.readline())

    def send(self, kind: str, *metrics: Fields, device: str = "WTG1", retain: bool = False) -> None:
        """As the specification advises, only births and deaths state their datatypes."""
        seq = None if kind == "NDEATH" else 0 if kind == "NBIRTH" else self.seq
        payload = bytes.fromhex(self.call("encode", seq, metrics, not kind.endswith("DATA")))
        topic = f"spBv1.0/hill/{kind}/scada" + (f"/{device}" if kind[0] == "D" else "")
        self._plant.publish(topic, payload, retain)
        self.seq = self.seq if seq is None else (seq + 1) % 256

    def be_born(self, *metrics: Fields, session: int = 0) -> None:
        self.send("NBIRTH", bd_seq(session))
        self.send("DBIRTH", *metrics)

    def kill(self) -> None:
        self._child.kill()
        self._child.communicate()


def device(*points: str, asset: str = "T1", keys: str = 'device_id = "WTG1"') -> str:
    ids = f'asset = "{asset}"\ngroup_id = "hill"\nnode_id = "scada"\n{keys}'
    return f"[[sparkplug.device]]\n{ids}\npoints = [{', '.join(f'{{ {point} }}' for point in points)}]\n"
