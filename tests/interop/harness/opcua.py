"""An asyncua server with a folder for each asset, and a variable ASSET.NAME for each of its values."""

from collections.abc import Awaitable, Callable
from typing import Any

from asyncua import Server, ua

from harness.background import call
from harness.processes import free_port

NAMESPACE = "urn:example:scada"
Setup = Callable[[Server], Awaitable[None]]


class OpcUaServer:
    """`setup` may add security before the server starts."""

    def __init__(self, values: dict[str, Any], setup: Setup | None = None) -> None:
        self.values, self.setup = values, setup
        self.url = f"opc.tcp://127.0.0.1:{free_port()}"
        self.section = f'[[opcua]]\nname = "scada"\nurl = "{self.url}"\npoll_seconds = 0.2\n'
        self.start()

    def start(self, namespaces_before: int = 0) -> None:
        call(self._start(namespaces_before))

    async def _start(self, namespaces_before: int) -> None:
        self.server = Server()
        await self.server.init()
        self.server.set_endpoint(self.url)
        self.server.set_security_policy([ua.SecurityPolicyType.NoSecurity])
        if self.setup:
            await self.setup(self.server)
        # Whatever takes the old index has the same names, and other values.
        for number in range(namespaces_before):
            await self._add_nodes(f"urn:example:other-{number}", dict.fromkeys(self.values, -1.0))
        self._index = await self._add_nodes(NAMESPACE, self.values)
        await self.server.start()

    async def _add_nodes(self, namespace: str, values: dict[str, Any]) -> int:
        index, folders = await self.server.register_namespace(namespace), {}
        for name, value in values.items():
            asset, variable = name.split(".")
            if asset not in folders:
                folders[asset] = await self.server.nodes.objects.add_folder(index, asset)
            node = await folders[asset].add_variable(ua.NodeId(name, index), f"{index}:{variable}", value)
            await node.set_writable()
        return int(index)

    def set(self, name: str, value: float, status: int = ua.StatusCodes.Good) -> None:
        self.values[name] = value
        data = ua.DataValue(ua.Variant(value), StatusCode=ua.StatusCode(status))
        call(self.server.write_attribute_value(ua.NodeId(name, self._index), data))

    def stop(self) -> None:
        call(self.server.stop())


def device(assets: list[str], **variables: str) -> str:
    """A device section in which each signal is read from this variable of each asset."""
    points = ", ".join(
        f'{{ signal = "{signal}", node = "s={{asset}}.{name}" }}' for signal, name in variables.items()
    )
    return f'[[opcua.device]]\nassets = {assets}\nnamespace = "{NAMESPACE}"\npoints = [{points}]\n'
