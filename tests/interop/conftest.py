"""Fixtures for every interop test. Whatever they start listens on loopback, and ends with the test."""

import os
from pathlib import Path

import pytest
from harness import processes
from harness.browser import open_page
from harness.modbus import ModbusServer, Unit
from harness.mosquitto import Mosquitto
from harness.opcua import OpcUaServer
from harness.plant_broker import PlantBroker
from harness.programs import Gateway, binary
from harness.seaweed import Seaweed
from harness.wire import Consumer

LOG_TAIL_CHARACTERS = 3000


@pytest.fixture(scope="session")
def gatecast_bin():
    return binary("GATECAST_BIN")


@pytest.fixture(scope="session")
def gatecast_edge_bin():
    return binary("GATECAST_EDGE_BIN")


@pytest.fixture(scope="session")
def free_port():
    """Call it for a port."""
    return processes.free_port


@pytest.fixture
def spawn(tmp_path):
    """Call it with a command, and any options of Popen, for a process in the background."""
    started = []

    def start(*command, **options):
        log_path = tmp_path / f"{len(started)}-{Path(command[0]).name}.log"
        started.append(processes.Process(command, log_path, **options))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        print(f"--- {process.log_path}\n{process.log()[-LOG_TAIL_CHARACTERS:]}")


@pytest.fixture
def page(request):
    """In Chromium, unless the test names another browser."""
    with open_page(getattr(request, "param", "chromium")) as page:
        yield page


@pytest.fixture
def idle_mosquitto(tmp_path, spawn):
    """A broker that has its port, and is not started yet."""
    return Mosquitto(tmp_path, spawn)


@pytest.fixture
def mosquitto(idle_mosquitto):
    return idle_mosquitto.start()


@pytest.fixture
def consumer(mosquitto):
    consumer = Consumer(mosquitto.port)
    yield consumer
    consumer.close()


@pytest.fixture
def plant(tmp_path, spawn):
    """The plant's own broker, which is not the one that takes batches."""
    plant = PlantBroker(tmp_path, spawn)
    yield plant
    plant.close()


@pytest.fixture
def gateway(tmp_path, spawn):
    return Gateway(tmp_path, spawn)


@pytest.fixture
def bucket(tmp_path, spawn, jobs, monkeypatch):
    """Moves the lake of the test's `jobs` to SeaweedFS."""
    store = Seaweed(tmp_path, spawn)
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in store.environment.items():
        monkeypatch.setenv(name, value)
    jobs.move_to(f"{store.url}/lake", store.environment)
    return store


def servers_of(kind):
    started = []

    def start(*arguments, **options):
        started.append(kind(*arguments, **options))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def modbus_server():
    yield from servers_of(ModbusServer)


@pytest.fixture
def meter(modbus_server):
    """The sections of a gateway's config that read 1.5 MW for the asset `hill`."""
    point = '{ signal = "power_kw", address = 40001, type = "u16" }'
    device = f'[[modbus.device]]\nunit = 1\nasset = "hill"\naddressing = "modicon"\npoints = [{point}]\n'
    return modbus_server({1: Unit({0: 1500})}).section + device


@pytest.fixture
def opcua_server():
    yield from servers_of(OpcUaServer)
