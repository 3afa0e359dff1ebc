"""Made-up weather and output. Both plants yield well under physics, so a lost model shows in the forecast."""

import math
import random
from datetime import UTC, datetime, timedelta

FIRST_DAY = datetime(2026, 6, 1, tzinfo=UTC)
QUARTER = timedelta(minutes=15)
HOUR = timedelta(hours=1)


def stamp(time: datetime) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ")


def wind_ms(time: datetime) -> float:
    hours = (time - FIRST_DAY) / HOUR
    return 8 + 3 * math.sin(hours / 7) + 1.5 * math.sin(hours / 2.9)


def turbine_kw(speed_ms: float) -> float:
    return 2900 * min(1.0, max(0.0, (speed_ms - 3) / 9)) ** 2


def irradiance_wm2(time: datetime) -> float:
    hours = (time - FIRST_DAY) / HOUR
    sun = 0.31 + 0.57 * math.cos((hours - 11.2) * math.pi / 12)
    return 950 * max(0.0, sun) * (0.75 + 0.25 * math.sin(hours / 9))


def telemetry(hill_until: datetime, meadow_until: datetime) -> str:
    noise = random.Random(1)
    lines = ["asset_id,interval_start,interval_end,power_kw,wind_speed_ms"]
    for step in range((meadow_until - FIRST_DAY) // QUARTER):
        start = FIRST_DAY + step * QUARTER
        middle, times = start + QUARTER / 2, f"{stamp(start)},{stamp(start + QUARTER)}"
        lines.append(f"meadow,{times},{7 * irradiance_wm2(middle) * noise.gauss(1, 0.04):.0f},")
        for asset in ["hill-1", "hill-2"] if start < hill_until else []:
            speed_ms = wind_ms(middle) + noise.gauss(0, 0.3)
            lines.append(f"{asset},{times},{turbine_kw(speed_ms):.0f},{speed_ms:.1f}")
    return "\n".join(lines) + "\n"


def weather(until: datetime) -> str:
    """A run each midnight, 48 hours long."""
    noise = random.Random(2)
    lines = ["site_id,model,init_at,available_at,valid_at,wind_speed_ms,ghi_wm2,temperature_c"]
    for day in range((until - FIRST_DAY).days + 1):
        init = FIRST_DAY + timedelta(days=day)
        for valid in (init + lead * HOUR for lead in range(49)):
            run = f"made-up,{stamp(init)},{stamp(init + 4 * HOUR)},{stamp(valid)}"
            lines.append(f"hill,{run},{wind_ms(valid) + noise.gauss(0, 0.3):.1f},,15")
            lines.append(f"meadow,{run},,{irradiance_wm2(valid - HOUR / 2):.0f},15")
    return "\n".join(lines) + "\n"
