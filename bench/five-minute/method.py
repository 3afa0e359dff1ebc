"""What the two peers need to know of Gatecast's checks and of its correction for an untrained site."""

import math

# Each signal's possible range. That of power is in shares of the asset's capacity.
POWER_RANGE = (-0.1, 1.25)
RANGES = {
    "wind_speed_ms": (0.0, 75.0),
    "wind_direction_deg": (0.0, 360.0),
    "irradiance_wm2": (-50.0, 2000.0),
    "temperature_c": (-70.0, 100.0),
    "available": (0.0, 1.0),
    "power_limit_kw": (0.0, 1e300),
}
SIGNALS = ["power_kw", *RANGES]

PERIOD_S = 900
TIMEZONE = "Europe/Berlin"
LONGEST_LEAD_H = 36.0
LEADS_H = [0.04, 0.125, 0.25, 0.5, 0.9, 1.5, 2.5, 4.0, 7.0, 12.0, 20.0, LONGEST_LEAD_H]
PERSISTENCE_WEIGHTS = [math.exp(-lead / 3) for lead in LEADS_H]
BIAS_WEIGHTS = [0.4 * (1 - math.exp(-lead / 3)) * (1 - lead / LONGEST_LEAD_H) for lead in LEADS_H]
# In widths from the point forecast.
QUANTILES = {
    "q05_mw": -2.2,
    "q10_mw": -1.55,
    "q25_mw": -0.72,
    "q50_mw": 0.0,
    "q75_mw": 0.72,
    "q90_mw": 1.55,
    "q95_mw": 2.2,
}
