"""Child processes, ports and waiting."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
REPOSITORY = Path(__file__).parents[3]
# Only a fault takes this long, however loaded the machine is.
PATIENCE_SECONDS = 90.0
# Below the ports that the system gives to outgoing connections, so that a stopped server gets its own back.
PORTS = range(12_000, 32_000)


def free_port() -> int:
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", random.SystemRandom().choice(PORTS)))
            except OSError:
                continue
            return int(probe.getsockname()[1])


def until(condition: Callable[[], T | None], what: str, seconds: float = PATIENCE_SECONDS) -> T:
    """Gives the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)
    return result


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def run(
    *command: object, expect: int | None = 0, timeout: float = 300, **options: Any
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, and checks its exit status unless `expect` is None."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=timeout, **options)
    assert expect in (None, done.returncode), f"{words}: exit {done.returncode}\n{done.stdout}{done.stderr}"
    return done


class Process:
    """A program in the background, with its output appended to a file."""

    def __init__(self, command: Sequence[object], log_path: Path, **options: Any) -> None:
        self.log_path = log_path
        with log_path.open("ab") as log:
            self.child = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, **options)

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def wait_for_port(self, port: int) -> None:
        until(lambda: is_listening(port) or self.child.poll() is not None, f"port {port}")
        assert self.child.poll() is None, self.log()

    def stop(self) -> int:
        self.child.terminate()
        return self.child.wait(PATIENCE_SECONDS)

    def kill(self) -> None:
        self.child.kill()
        self.child.wait()


Spawn = Callable[..., Process]
