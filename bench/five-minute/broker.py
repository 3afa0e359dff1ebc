"""A Mosquitto on loopback that holds messages for one consumer."""

import socket
import subprocess
import time
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from fleet import Message
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


def leave(client: Client, *_: object) -> None:
    client.disconnect()


class Mosquitto:
    """A config, and a free port to start it on."""

    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port: int = probe.getsockname()[1]
        self.config = folder / "mosquitto.conf"
        settings = "allow_anonymous true\nmax_queued_messages 0\nset_tcp_nodelay true\nlog_type error\n"
        self.config.write_text(f"listener {self.port} 127.0.0.1\n{settings}")

    def start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(["mosquitto", "-c", self.config])

    def connect(self, client: Client) -> Client:
        for _ in range(500):
            try:
                client.connect("127.0.0.1", self.port)
                return client
            except ConnectionRefusedError:
                time.sleep(0.02)
        raise TimeoutError("Mosquitto did not start")


class Broker(Mosquitto):
    def __init__(self, folder: Path, cleanup: ExitStack) -> None:
        super().__init__(folder)
        cleanup.callback(cleanup.enter_context(self.start()).terminate)

        # The consumer's session exists before anything is published, as it does after its first run.
        consumer = self.connect(Client(CallbackAPIVersion.VERSION2, "gatecast-jobs", clean_session=False))
        consumer.on_subscribe = leave
        consumer.subscribe("gatecast/v1/batch/+", qos=1)
        consumer.loop_forever()

        self.gateways = self.connect(Client(CallbackAPIVersion.VERSION2))
        self.gateways.loop_start()
        cleanup.callback(self.gateways.loop_stop)
        cleanup.callback(self.gateways.disconnect)

    def publish(self, messages: Iterable[Message]) -> None:
        """Returns once the broker has them all."""
        sent = [
            self.gateways.publish(topic, payload, 1, retain="/heartbeat/" in topic)
            for topic, payload in messages
        ]
        for message in sent:
            message.wait_for_publish()
