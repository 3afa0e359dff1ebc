"""A c104 station. It is a program of its own, since c104 is under the GPL.

Each line of input is a point as JSON, which is added or changed, and sent. Each frame received is printed.
"""

import json
import sys
from datetime import UTC, datetime, timedelta
from typing import Any

import c104


def show(server: c104.Server, data: bytes) -> None:
    print("frame", data.hex(), flush=True)


def information(point: dict[str, Any]) -> c104.Information:
    value, quality = point["value"], getattr(c104.Quality, point.get("quality", ""), c104.Quality())
    tag = datetime.now(UTC) + timedelta(seconds=point["tag_seconds"]) if "tag_seconds" in point else None
    match point["type"][2:4], point["type"][5:7]:
        case "SP", _:
            return c104.SingleInfo(value, quality, tag)
        case "DP", _:
            return c104.DoubleInfo(getattr(c104.Double, value), quality, tag)
        case _, "NA" | "TD":
            return c104.NormalizedInfo(c104.NormalizedFloat(value), quality, tag)
        case _, "NB" | "TE":
            return c104.ScaledInfo(c104.Int16(value), quality, tag)
        case _:
            return c104.ShortInfo(value, quality, tag)


def main() -> None:
    server = c104.Server(ip="127.0.0.1", port=int(sys.argv[1]))
    server.on_receive_raw(callable=show)
    for line in sys.stdin:
        spec = json.loads(line)
        if spec == "start":
            server.start()
            continue
        station = server.get_station(spec["station"]) or server.add_station(spec["station"])
        point = station.get_point(spec["address"]) or station.add_point(
            spec["address"], getattr(c104.Type, spec["type"])
        )
        point.info = information(spec)
        if server.has_active_connections:
            point.transmit(c104.Cot.SPONTANEOUS)


if __name__ == "__main__":
    main()
