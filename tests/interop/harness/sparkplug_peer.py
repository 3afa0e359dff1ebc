"""Runs pysparkplug in its own environment. Each line of input is a call as JSON, and gets one line back."""

import json
import sys
from typing import Any

import pysparkplug as psp
from pysparkplug._protobuf import Payload

Fields = dict[str, Any]


def metric(fields: Fields) -> psp.Metric:
    return psp.Metric(
        timestamp=fields.get("timestamp", psp.get_current_timestamp()),
        name=fields.get("name"),
        datatype=psp.DataType[fields["type"]],
        value=fields.get("value"),
        alias=fields.get("alias"),
        is_historical=fields.get("historical", False),
    )


def protobuf(fields: Fields, typed: bool) -> Any:
    """Adds what pysparkplug's schema has, and its classes lack."""
    message = metric(fields).to_pb(include_dtype=typed)
    if "quality" in fields:
        message.properties.keys.extend(["engUnit", "Quality"])
        message.properties.values.add(type=psp.DataType.STRING, string_value="kW")
        message.properties.values.add(type=psp.DataType.INT32, int_value=fields["quality"])
    if "members" in fields:
        message.is_null = False
        message.template_value.is_definition = False
        message.template_value.metrics.extend(protobuf(member, typed) for member in fields["members"])
    for name, value in fields.get("wire", {}).items():
        setattr(message, name, value)
    return message


class Peer:
    node: psp.EdgeNode

    def encode(self, seq: int | None, metrics: list[Fields], typed: bool) -> str:
        encoded = [protobuf(fields, typed) for fields in metrics]
        payload = Payload(timestamp=psp.get_current_timestamp(), seq=seq, metrics=encoded)
        return str(payload.SerializeToString().hex())

    def decode_command(self, payload: str) -> list[Any]:
        raw = bytes.fromhex(payload)
        assert not Payload.FromString(raw).HasField("seq")
        return [[m.name, m.datatype.name, m.value] for m in psp.NCmd.decode(raw).metrics]

    def connect(self, port: int, metrics: list[Fields], devices: dict[str, list[Fields]]) -> None:
        self.node = psp.EdgeNode("hill", "scada", map(metric, metrics))
        for device_id, own in devices.items():
            self.node.register(psp.Device(device_id, map(metric, own)))
        self.node.connect("127.0.0.1", port=port)

    def update(self, device_id: str, metrics: list[Fields]) -> None:
        self.node.update_device(device_id, [metric(fields) for fields in metrics])

    def deregister(self, device_id: str) -> None:
        self.node.deregister(device_id)

    def disconnect(self) -> None:
        self.node.disconnect()


if __name__ == "__main__":
    peer = Peer()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        print(json.dumps(getattr(peer, name)(*arguments)), flush=True)
