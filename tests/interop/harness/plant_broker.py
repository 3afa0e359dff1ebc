"""A plant's Mosquitto, which logs every packet, and a client that publishes on it and watches it."""

import re
from pathlib import Path

import paho.mqtt.client as mqtt

from harness.mosquitto import Mosquitto
from harness.processes import PATIENCE_SECONDS, Spawn, until

GATEWAY_CLIENT = r"gatecast[0-9a-f]{12}"


class PlantBroker(Mosquitto):
    def __init__(self, folder: Path, spawn: Spawn) -> None:
        super().__init__(folder, spawn)
        self.messages: list[mqtt.MQTTMessage] = []
        self._client: mqtt.Client | None = None
        self.open()

    def open(self) -> None:
        self.close()
        self.start("allow_anonymous true\nlog_type all")
        self._client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "watcher")
        self._client.on_message = lambda _client, _data, message: self.messages.append(message)
        self._client.connect("127.0.0.1", self.port)
        self._client.subscribe("#")
        self._client.loop_start()
        until(lambda: "SUBACK to watcher" in self.process.log(), "the watcher")

    def publish(self, topic: str, payload: bytes | str, retain: bool = False) -> None:
        assert self._client
        self._client.publish(topic, payload, qos=1, retain=retain).wait_for_publish(PATIENCE_SECONDS)

    def wait_for_gateways(self, count: int = 1) -> None:
        """Waits until this many connections of gateways have subscribed."""
        pattern = f"SUBACK to ({GATEWAY_CLIENT})"
        until(lambda: len(set(re.findall(pattern, self.process.log()))) >= count, "a subscription")

    def packets_from_gateways(self) -> set[str]:
        return set(re.findall(rf"Received (\w+) from {GATEWAY_CLIENT}", self.process.log()))

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
            self._client.loop_stop()
