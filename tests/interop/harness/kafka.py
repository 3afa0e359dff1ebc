"""librdkafka's mock cluster, and a front for it that adds TLS and SASL, which it lacks."""

import socket
import ssl
import struct
import threading
from collections.abc import Iterable
from contextlib import suppress

from confluent_kafka import Consumer, Producer, TopicPartition
from scramp import ScramMechanism

from harness.certificates import Identity
from harness.processes import PATIENCE_SECONDS

FETCH, METADATA, SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 1, 3, 17, 18, 36
SASL_AUTHENTICATION_FAILED = 58


class Cluster:
    """It lives as long as this object. Topics come into being with four partitions, and keep 5 MB of each."""

    def __init__(self, brokers: int = 3, **settings: object) -> None:
        self.producer = Producer({"test.mock.num.brokers": brokers, "log_level": 3, **settings})
        listed = self.producer.list_topics(timeout=PATIENCE_SECONDS).brokers.values()
        self.addresses = [f"{broker.host}:{broker.port}" for broker in listed]

    def keys(self, topic: str) -> str:
        self.producer.list_topics(topic, timeout=PATIENCE_SECONDS)
        return f'brokers = {self.addresses}\ntopic = "{topic}"\ntls = false\n'

    def send(self, topic: str, values: Iterable[bytes | str | None], partition: int | None = None) -> None:
        for number, value in enumerate(values):
            self.producer.produce(topic, value, partition=number % 4 if partition is None else partition)
        assert self.producer.flush(PATIENCE_SECONDS) == 0

    def read(self, topic: str) -> list[tuple[str, bytes]]:
        """Each message's key and value."""
        settings = {"group.id": "test", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = Consumer({"bootstrap.servers": ",".join(self.addresses), **settings})
        consumer.assign([TopicPartition(topic, number, 0) for number in range(4)])
        found, ended = [], 0
        while ended < 4:
            message = consumer.poll(PATIENCE_SECONDS)
            ended += bool(message.error())
            found += [] if message.error() else [(message.key().decode(), message.value())]
        consumer.close()
        return found


class SecureFront:
    """Stands before a cluster of one broker, and lets in only `user` with `password`."""

    def __init__(self, cluster: Cluster, identity: Identity, user: str, password: str) -> None:
        self._broker_port = int(cluster.addresses[0].split(":")[1])
        self._user, self._password = user, password
        self.hides_last_partition = False
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(identity.certificate, identity.key)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            threading.Thread(target=self._serve, args=self._listener.accept()[:1], daemon=True).start()

    def _serve(self, plain: socket.socket) -> None:
        with suppress(OSError, struct.error), self._tls.wrap_socket(plain, server_side=True) as client:
            broker, login, is_known = socket.create_connection(("127.0.0.1", self._broker_port)), None, False
            while request := receive(client):
                api, version, _, client_id_bytes = struct.unpack(">hhih", request[:10])
                reply, body = request[4:8], request[10 + client_id_bytes :]
                if api == SASL_HANDSHAKE:
                    login = self._login(body[2:].decode())
                    next(login)
                    reply += struct.pack(">hi", 0, 1) + body
                elif api == SASL_AUTHENTICATE:
                    try:
                        answer, is_known = login.send(body[4:])
                        reply += struct.pack(">hhi", 0, -1, len(answer)) + answer
                    except Exception:
                        reply += struct.pack(">hh9si", SASL_AUTHENTICATION_FAILED, 9, b"bad login", 0)
                elif api == API_VERSIONS or is_known:
                    send(broker, request)
                    reply = self._as_own(api, version, receive(broker))
                else:
                    return
                send(client, reply)

    def _login(self, mechanism: str):
        """Takes each message of the client, and gives the answer and whether the login is complete."""
        if mechanism == "PLAIN":
            assert (yield).split(b"\0")[1:] == [self._user.encode(), self._password.encode()]
            yield b"", True
        scram = ScramMechanism(mechanism)
        server = scram.make_server({self._user: scram.make_auth_info(self._password)}.__getitem__)
        server.set_client_first((yield).decode())
        server.set_client_final((yield server.get_server_first().encode(), False).decode())
        yield server.get_server_final().encode(), True

    def _as_own(self, api: int, version: int, reply: bytes) -> bytes:
        if api == METADATA:
            # The count of partitions, and the start of the first. The last one ends the reply.
            first = reply.find(struct.pack(">ihi", 4, 0, 0), 8)
            if self.hides_last_partition and first > 0:
                last = reply.rindex(struct.pack(">hii", 0, 3, 1))
                reply = reply[:first] + struct.pack(">i", 3) + reply[first + 4 : last]
            return reply.replace(
                *(b"127.0.0.1" + struct.pack(">i", n) for n in (self._broker_port, self.port))
            )
        if api == FETCH:
            return with_checksums(reply)
        if api != API_VERSIONS or reply[4:6] != b"\0\0":
            return reply
        added = [struct.pack(">hhh", SASL_HANDSHAKE, 1, 1), struct.pack(">hhh", SASL_AUTHENTICATE, 0, 0)]
        if version >= 3:
            return reply[:6] + bytes([reply[6] + 2]) + b"\0".join([*added, reply[7:]])
        return reply[:6] + struct.pack(">i", int.from_bytes(reply[6:10]) + 2) + b"".join(added) + reply[10:]


def with_checksums(reply: bytes) -> bytes:
    """The mock leaves the CRC-32C of a transaction's marker at zero."""
    while (magic := reply.find(b"\2\0\0\0\0\0\x30")) > 0:
        end, crc = magic - 4 + int.from_bytes(reply[magic - 8 : magic - 4]), 0xFFFFFFFF
        for byte in reply[magic + 5 : end]:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        reply = reply[: magic + 1] + struct.pack(">I", crc ^ 0xFFFFFFFF) + reply[magic + 5 :]
    return reply


def receive(connection: socket.socket) -> bytes:
    def exactly(count: int) -> bytes:
        data = b""
        while len(data) < count and (more := connection.recv(count - len(data))):
            data += more
        return data

    return exactly(struct.unpack(">i", exactly(4))[0])


def send(connection: socket.socket, message: bytes) -> None:
    connection.sendall(struct.pack(">i", len(message)) + message)
