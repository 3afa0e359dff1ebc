"""A pymodbus server."""

import asyncio
import struct
from dataclasses import dataclass, field
from functools import partial

from pymodbus import FramerType
from pymodbus.pdu import ModbusPDU
from pymodbus.server import ModbusSerialServer, ModbusTcpServer
from pymodbus.simulator import DataType, SimData, SimDevice

from harness.background import call
from harness.processes import free_port

READ_HOLDING = 3
# A device section that reads the power of the asset `hill` from the first register of unit 1.
POWER_METER = """
[[modbus.device]]
unit = 1
asset = "hill"
addressing = "modicon"
points = [{ signal = "power_kw", address = 40001, type = "u16" }]
"""


def words(code: str, value: float, order: str = "ABCD") -> list[int]:
    """The registers of a value with this `struct` code."""
    packed = struct.pack(f">{code}", value)
    pairs = [packed[at : at + 2] for at in range(0, len(packed), 2)]
    ordered = pairs[::-1] if order in ("CDAB", "DCBA") else pairs
    return [int.from_bytes(pair, "little" if order in ("BADC", "DCBA") else "big") for pair in ordered]


def at(address: int, values: list[int]) -> dict[int, int]:
    return dict(enumerate(values, address))


@dataclass
class Unit:
    """Registers by address; any other is refused. Values in `holding` may be changed while serving."""

    holding: dict[int, int]
    input: dict[int, int] = field(default_factory=lambda: {0: 0})
    coils: list[bool] = field(default_factory=lambda: [False])
    discrete: list[bool] = field(default_factory=lambda: [False])
    # How long each of the next replies is held back, in seconds.
    delays: list[float] = field(default_factory=list)

    def device(self, unit_id: int) -> SimDevice:
        bits = [[SimData(0, values=table, datatype=DataType.BITS)] for table in (self.coils, self.discrete)]
        registers = [
            [SimData(address, values=value, datatype=DataType.REGISTERS) for address, value in table.items()]
            for table in (self.holding, self.input)
        ]
        return SimDevice(unit_id, (*bits, *registers), action=partial(self._before_reply, asyncio.Lock()))

    async def _before_reply(
        self,
        busy: asyncio.Lock,
        function: int,
        first: int,
        _address: int,
        _count: int,
        registers: list[int],
        _: object,
    ) -> None:
        # A real unit answers in order.
        async with busy:
            await asyncio.sleep(self.delays.pop(0) if self.delays else 0)
        if function == READ_HOLDING:
            for address, value in self.holding.copy().items():
                registers[address - first] = value


class ModbusServer:
    """`transport` is tcp, rtu+tcp, or the server's and the gateway's ends of a serial line."""

    def __init__(self, units: dict[int, Unit], transport: str | tuple[str, str] = "tcp") -> None:
        self.units, self._transport, self._port = units, transport, free_port()
        self.requests: list[ModbusPDU] = []
        serial = isinstance(transport, tuple)
        url = (
            f'"rtu://{transport[1]}"\nbaud = 115200' if serial else f'"{transport}://127.0.0.1:{self._port}"'
        )
        self.section = f"[[modbus]]\nurl = {url}\n"
        self.start()

    def start(self) -> None:
        call(self._start())

    async def _start(self) -> None:
        devices = [unit.device(unit_id) for unit_id, unit in self.units.items()]
        framer = FramerType.SOCKET if self._transport == "tcp" else FramerType.RTU
        options = {"framer": framer, "ignore_missing_devices": True, "trace_pdu": self._trace}
        if isinstance(self._transport, tuple):
            self._server = ModbusSerialServer(devices, port=self._transport[0], baudrate=115_200, **options)
        else:
            self._server = ModbusTcpServer(devices, address=("127.0.0.1", self._port), **options)
        await self._server.serve_forever(background=True)

    def _trace(self, sending: bool, pdu: ModbusPDU) -> ModbusPDU:
        if not sending:
            self.requests.append(pdu)
        return pdu

    def stop(self) -> None:
        call(self._server.shutdown())
