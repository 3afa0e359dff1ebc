"""SunSpec discovery, against registers laid out by the SunSpec Alliance's own library and models."""

import struct

import pytest
from harness.modbus import Unit, at
from sunspec2.device import Model

INTEGER = {"W": 12_345, "W_SF": 1, "Hz": 5002, "Hz_SF": -2}
INVERTER = {"power_kw": 123.45, "reactive_power_kvar": -2.5, "frequency_hz": 50.02, "energy_export_kwh": 7000}
METER = INVERTER | {"energy_import_kwh": 30}
INVERTER |= {"cabinet_temperature_c": 41.5, "available": 1}
CASES = {
    (101, 102, 103): (
        INTEGER | {"VAr": -25, "VAr_SF": 2, "WH": 7000, "WH_SF": 3, "TmpCab": 415, "Tmp_SF": -1, "St": 4},
        INVERTER,
    ),
    (111, 112, 113): (
        {"W": 123_450, "VAr": -2500, "Hz": 50.02, "WH": 7e6, "TmpCab": 41.5, "St": 4},
        INVERTER,
    ),
    (701,): (
        INTEGER
        | {"Var": -25, "Var_SF": 2, "TotWhInj": 7000, "TotWh_SF": 3, "TmpCab": 415, "Tmp_SF": -1, "InvSt": 3},
        INVERTER,
    ),
    (201, 202, 203, 204): (
        INTEGER | {"VAR": -25, "VAR_SF": 2, "TotWhExp": 7000, "TotWhImp": 30, "TotWh_SF": 3},
        METER,
    ),
    (211, 212, 213, 214): (
        {"W": 123_450, "VAR": -2500, "Hz": 50.02, "TotWhExp": 7e6, "TotWhImp": 3e4},
        METER,
    ),
}


def sunspec_unit(base, model_id, values):
    """Every point that `values` leaves out reads as not implemented."""
    chain = b"SunS"
    for model, points in ((Model(1), {"Mn": "Example"}), (Model(model_id), values)):
        for name, value in points.items():
            model.points[name].value = value
        model.points["L"].value = len(model.get_mb()) // 2 - 2
        chain += model.get_mb()
    chain += b"\xff\xff\0\0"
    return Unit(at(base, list(struct.unpack(f">{len(chain) // 2}H", chain))))


def device(unit, kind):
    return f'[[modbus.device]]\nunit = {unit}\nasset = "unit-{unit}"\nsunspec = "{kind}"\n'


def test_every_model_is_found_with_no_register_list(modbus_server, gateway, mosquitto, consumer):
    units, sections, expected = {}, "", {}
    for models, (values, signals) in CASES.items():
        for model_id in models:
            unit = len(units) + 1
            units[unit] = sunspec_unit([40_000, 0, 50_000][unit % 3], model_id, values)
            sections += device(unit, "meter" if signals is METER else "inverter")
            expected |= {(f"unit-{unit}", signal): value for signal, value in signals.items()}
    gateway.configure(mosquitto.url, modbus_server(units).section + sections).start()
    consumer.expect(expected)


def test_what_an_inverter_does_not_implement_has_no_value(modbus_server, gateway, mosquitto, consumer):
    server = modbus_server({1: sunspec_unit(40_000, 103, {"W_SF": 0, "Hz": 5000, "St": 7})})
    gateway.configure(mosquitto.url, server.section + device(1, "inverter")).start()
    consumer.expect(
        {("unit-1", signal): 0 if signal == "available" else "not_available" for signal in INVERTER}
    )


@pytest.mark.parametrize(
    ("unit", "message"),
    [(Unit({5: 1}), "is SunSpec switched on"), (sunspec_unit(0, 203, {}), "among the models [1, 203]")],
)
def test_probe_says_why_no_inverter_was_found(unit, message, modbus_server, gateway):
    gateway.configure("mqtt://127.0.0.1:1", modbus_server({1: unit}).section + device(1, "inverter"))
    assert message in gateway.command("probe", expect=1).stdout
