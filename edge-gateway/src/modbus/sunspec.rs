//! Finding an inverter's or meter's registers by walking its SunSpec model chain.
//!
//! Offsets count from the first register after a model's id and length, as in the SunSpec information models.

use tokio_modbus::ExceptionCode::{GatewayPathUnavailable, GatewayTargetDevice};

use super::bus::{Bus, Fault};
use super::plan::Request;
use super::value::Type::{self, F32, I16, U16, U32, U64};
use super::value::{Order, Register, Table};
use crate::config::Conversion;

const BASE_ADDRESSES: [u16; 3] = [40_000, 0, 50_000];
/// "SunS".
const MARKER: [u16; 2] = [0x5375, 0x6E53];
const END_OF_CHAIN: u16 = 0xFFFF;
const MAX_MODELS: usize = 64;

/// The offset and type of a signal, and the offset of its scale factor.
type Field = (u16, Type, Option<u16>);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Inverter,
    Meter,
}

impl Kind {
    pub const WORDS: &[(&str, Self)] = &[("inverter", Self::Inverter), ("meter", Self::Meter)];

    /// The signals, each with the scale from SunSpec's unit. The list does not depend on the device, so the config
    /// alone determines what the gateway sends.
    pub fn signals(self) -> &'static [(&'static str, f64)] {
        match self {
            Self::Inverter => &[
                ("power_kw", 1e-3),
                ("reactive_power_kvar", 1e-3),
                ("frequency_hz", 1.0),
                ("energy_export_kwh", 1e-3),
                ("cabinet_temperature_c", 1.0),
                ("available", 1.0),
            ],
            Self::Meter => &[
                ("power_kw", 1e-3),
                ("reactive_power_kvar", 1e-3),
                ("frequency_hz", 1.0),
                ("energy_export_kwh", 1e-3),
                ("energy_import_kwh", 1e-3),
            ],
        }
    }

    /// One field for each of `signals`, if `model` is of this kind.
    #[rustfmt::skip]
    fn fields(self, model: u16) -> Option<&'static [Field]> {
        Some(match (self, model) {
            (Self::Inverter, 101..=103) => &[
                (12, I16, Some(13)), (18, I16, Some(19)), (14, U16, Some(15)), (22, U32, Some(24)), (31, I16, Some(35)),
                (36, U16, None),
            ],
            (Self::Inverter, 111..=113) => &[
                (20, F32, None), (26, F32, None), (22, F32, None), (30, F32, None), (38, F32, None), (46, U16, None),
            ],
            (Self::Inverter, 701) => &[
                (8, I16, Some(114)), (10, I16, Some(117)), (15, U32, Some(113)), (17, U64, Some(118)),
                (34, I16, Some(120)), (2, U16, None),
            ],
            (Self::Meter, 201..=204) => &[
                (16, I16, Some(20)), (26, I16, Some(30)), (14, I16, Some(15)), (36, U32, Some(52)), (44, U32, Some(52)),
            ],
            (Self::Meter, 211..=214) => &[
                (26, F32, None), (42, F32, None), (24, F32, None), (58, F32, None), (66, F32, None),
            ],
            _ => return None,
        })
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct SunSpec {
    pub kind: Kind,
    /// For a meter that counts export as negative.
    pub invert_power: bool,
}

impl SunSpec {
    /// The registers of the first model of this kind, in the order of its signals.
    pub async fn discover(self, bus: &mut Bus, unit: u8) -> Result<Vec<Register>, Fault> {
        let mut address = find_chain(bus, unit).await?;
        let mut models = Vec::new();
        while models.len() < MAX_MODELS {
            let Some([model, length]) = read_pair(bus, unit, address).await? else { break };
            let body = address.checked_add(2).filter(|_| model != END_OF_CHAIN);
            let Some((body, next)) = body.and_then(|body| Some((body, body.checked_add(length)?))) else {
                break;
            };
            let fits = |&(offset, kind, factor): &Field| {
                offset + kind.registers() <= length && factor < Some(length)
            };
            if let Some(fields) = self.kind.fields(model).filter(|fields| fields.iter().all(fits)) {
                tracing::debug!("unit {unit}: SunSpec model {model} at {address}");
                return Ok(fields
                    .iter()
                    .zip(self.kind.signals())
                    .map(|(f, s)| self.register(model, body, *f, *s))
                    .collect());
            }
            models.push(model);
            address = next;
        }
        Err(Fault::SunSpec(format!(
            "no SunSpec {} among the models {models:?}",
            Kind::WORDS[self.kind as usize].0
        )))
    }

    fn register(
        self,
        model: u16,
        body: u16,
        (offset, kind, factor): Field,
        (signal, scale): (&str, f64),
    ) -> Register {
        // Every state but "off" and "fault": an inverter that sleeps at night is still available.
        let conversion = match signal {
            "available" if model == 701 => Conversion::TrueFor([1.0, 2.0, 3.0, 4.0, 5.0, 7.0].into()),
            "available" => Conversion::TrueFor([2.0, 3.0, 4.0, 5.0, 6.0, 8.0].into()),
            "power_kw" | "reactive_power_kvar" if self.invert_power => Conversion::scaled(-scale),
            _ => Conversion::scaled(scale),
        };
        // An accumulator says "not implemented" with zero.
        let is_accumulator = signal.starts_with("energy") && kind == U32;
        Register {
            table: Table::Holding,
            address: body + offset,
            kind,
            order: Order::Abcd,
            bit: None,
            scale_factor_address: factor.map(|factor| body + factor),
            no_value: if is_accumulator { [0, kind.mask()].into() } else { kind.usual_no_value() },
            conversion,
        }
    }
}

/// The address of the first model.
async fn find_chain(bus: &mut Bus, unit: u8) -> Result<u16, Fault> {
    for base in BASE_ADDRESSES {
        if read_pair(bus, unit, base).await? == Some(MARKER) {
            return Ok(base + 2);
        }
    }
    Err(Fault::SunSpec(
        "no SunSpec marker at 40000, 0 or 50000: is SunSpec switched on in the device?".to_owned(),
    ))
}

/// `None` if the device has no such registers.
async fn read_pair(bus: &mut Bus, unit: u8, first: u16) -> Result<Option<[u16; 2]>, Fault> {
    match bus.read(unit, Request { table: Table::Holding, first, count: 2 }).await {
        Ok(words) => Ok(words.try_into().ok()),
        Err(Fault::Exception(code)) if !matches!(code, GatewayPathUnavailable | GatewayTargetDevice) => {
            Ok(None)
        }
        Err(fault) => Err(fault),
    }
}
