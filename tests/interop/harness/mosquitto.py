"""Mosquitto on loopback, with its default limits."""

import getpass
from pathlib import Path

from harness.processes import Process, Spawn, free_port


class Mosquitto:
    def __init__(self, folder: Path, spawn: Spawn) -> None:
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._config = folder / f"mosquitto-{self.port}.conf"
        self._spawn = spawn
        self.process: Process

    def start(self, settings: str = "allow_anonymous true") -> "Mosquitto":
        # Started by root, it would otherwise become a user who cannot read the test's files.
        self._config.write_text(f"user {getpass.getuser()}\nlistener {self.port} 127.0.0.1\n{settings}\n")
        self.process = self._spawn("mosquitto", "-c", self._config)
        self.process.wait_for_port(self.port)
        return self

    def kill(self) -> None:
        """Ends it with whatever is in its queues."""
        self.process.kill()
