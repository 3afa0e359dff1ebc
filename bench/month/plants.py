"""The made-up plants of the replay: gateways behind a broker that can die, and a share that can vanish."""

import json
import subprocess
from datetime import datetime
from pathlib import Path

import batches
import polars as pl
from broker import Mosquitto
from fleet import WINDOW, Fleet, Message
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion


class Gateways:
    """Like real ones, they keep each batch until its receipt, and send again what has none."""

    def __init__(self, folder: Path, fleet: Fleet, site_ids: list[str]) -> None:
        self.fleet, self.site_ids = fleet, site_ids
        self.mosquitto = Mosquitto(folder)
        self.spool: dict[tuple[str, int], Message] = {}
        self.broker: tuple[subprocess.Popen[bytes], Client] | None = None

    def start_broker(self) -> None:
        process = self.mosquitto.start()
        client = self.mosquitto.connect(Client(CallbackAPIVersion.VERSION2))
        client.on_message = self._take_receipt
        client.subscribe("gatecast/v1/receipt/+", qos=1)
        client.loop_start()
        self.broker = process, client

    def kill_broker(self) -> None:
        """It loses its queue, and the jobs' session."""
        if self.broker:
            process, client = self.broker
            process.kill()
            process.wait()
            client.loop_stop()
        self.broker = None

    def _take_receipt(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        receipt = json.loads(message.payload)
        for _, sequence in receipt["batches"]:
            self.spool.pop((receipt["gateway_id"], sequence), None)

    def close_window(self, end: datetime) -> None:
        for message in self.fleet.batches(end):
            batch = batches.decode(message[1])
            if batch.gateway_id in self.site_ids:
                self.spool[batch.gateway_id, batch.sequence] = message
        self.send()

    def send(self) -> None:
        if self.broker:
            newest_first = reversed(list(self.spool.values()))
            for sent in [self.broker[1].publish(topic, payload, 1) for topic, payload in newest_first]:
                sent.wait_for_publish()


class Share:
    """A folder feed. While it is unmounted the plants go on writing to it."""

    def __init__(self, folder: Path, fleet: Fleet, site_ids: list[str]) -> None:
        self.fleet, self.assets = fleet, [asset for site in site_ids for asset in fleet.asset_ids(site)]
        self.mount_point, self.files = folder / "share", folder / "files"
        self.files.mkdir()

    def mount(self) -> None:
        self.mount_point.symlink_to(self.files)

    def unmount(self) -> None:
        self.mount_point.unlink()

    def close_window(self, end: datetime) -> None:
        rows = self.fleet.history(end - WINDOW, end).filter(pl.col("asset_id").is_in(self.assets))
        rows.write_csv(self.files / f"{end:%Y%m%dT%H%M}.csv", datetime_format="%Y-%m-%dT%H:%M:%SZ")
