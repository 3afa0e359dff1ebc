//! Picks out the messages that a forecast needs, and decodes them.

use std::path::Path;

use chrono::NaiveDate;

use super::{
    GribProblem,
    file::{Reader, damaged, with_file},
    grid::Grid,
    model::{DWD, METCOOP, NCEP, Producer},
    parameter::{Codes, Parameter, Statistic},
};
use crate::{
    WeatherField,
    error::Cause,
    time::{DAY, HOUR, MINUTE, PLAUSIBLE},
    weather_field::{ABOVE_GROUND, GROUND, GribParameter},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Field {
    WindU {
        height_m: u32,
    },
    WindV {
        height_m: u32,
    },
    /// A weather field whose definition names a GRIB2 parameter.
    Plain(WeatherField),
    /// Global horizontal radiation.
    Global,
    /// ICON gives global radiation as these two parts.
    Direct,
    Diffuse,
    /// HRRR gives global radiation at an instant, in W/m².
    GlobalAtInstant,
    /// What goes only into a further field.
    Further(Parameter),
}

impl Field {
    /// Whether it is radiation over a window of time. Every other main field is given at an instant.
    pub fn is_radiation(self) -> bool {
        matches!(self, Self::Global | Self::Direct | Self::Diffuse)
    }

    fn plain(category: u64, number: u64, surface: u64, height_m: u32) -> Option<Self> {
        let is_it = |parameter: &GribParameter| {
            (parameter.category, parameter.number, parameter.surface) == (category, number, surface)
                && parameter.height_m.is_none_or(|wanted| wanted == height_m)
        };
        let mut fields = WeatherField::ALL.into_iter();
        fields.find(|field| field.definition().grib.as_ref().is_some_and(is_it)).map(Self::Plain)
    }
}

#[derive(Debug, Clone)]
pub(super) struct Message {
    /// Its place among the file's messages.
    pub position: usize,
    pub field: Field,
    pub grid: Grid,
    pub producer: Producer,
    pub init_at: i64,
    pub valid_at: i64,
    /// When its window opened, or `valid_at` for an instant.
    pub since: i64,
    /// From its values to the field's unit. Radiation becomes J/m² since its window opened.
    pub scale: f64,
}

/// A section's body, addressed by the octet numbers in the WMO's tables.
pub(super) struct Octets<'a>(pub &'a [u8]);

impl Octets<'_> {
    pub fn unsigned(&self, octet: usize, length: usize) -> Result<u64, GribProblem> {
        let bytes =
            self.0.get(octet - 6..octet - 6 + length).ok_or_else(|| damaged("a section is too short"))?;
        Ok(bytes.iter().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    /// GRIB keeps the sign in the top bit.
    pub fn signed(&self, octet: usize, length: usize) -> Result<i64, GribProblem> {
        let (value, sign) = (self.unsigned(octet, length)? as i64, 1 << (8 * length - 1));
        Ok(if value & sign == 0 { value } else { sign - value })
    }

    fn time(&self, octet: usize) -> Result<i64, GribProblem> {
        let part = |offset| self.unsigned(octet + offset, 1).map(|part| part as u32);
        let (hour, minute, second) = (part(4)?, part(5)?, part(6)?);
        NaiveDate::from_ymd_opt(self.unsigned(octet, 2)? as i32, part(2)?, part(3)?)
            .and_then(|date| Some(date.and_hms_opt(hour, minute, second)?.and_utc().timestamp()))
            .filter(|time| PLAUSIBLE.contains(time))
            .ok_or_else(|| damaged("a date is impossible"))
    }
}

#[derive(Default)]
pub(super) struct Listing {
    pub messages: Vec<Message>,
    /// The further fields of messages that cannot be used, and why.
    pub unusable: Vec<(WeatherField, GribProblem)>,
}

/// The useful messages in a file, from their headers alone.
pub(super) fn list(path: &Path) -> Result<Listing, Cause> {
    with_file(path, |file| {
        let mut listing = Listing::default();
        for (position, (_, message)) in file.iter().enumerate() {
            if let Some(field) = main_field(&message)? {
                listing.messages.extend(describe(position, &message, field, 1.0)?);
            } else if let Some((parameter, scale)) = codes(&message).as_ref().and_then(Parameter::of) {
                match describe(position, &message, Field::Further(parameter), scale) {
                    // At a run's start, a window holds only zeros.
                    Ok(found) => {
                        listing.messages.extend(found.filter(|found| {
                            window_octet(&message).is_none() || found.valid_at > found.init_at
                        }))
                    }
                    Err(problem) => listing.unusable.push((parameter.field(), problem)),
                }
            }
        }
        Ok(listing)
    })
}

/// Hands each of `messages` to `take` with its values.
pub(super) fn decode(
    path: &Path,
    messages: &[&Message],
    mut take: impl FnMut(&Message, &[f32]),
) -> Result<(), Cause> {
    with_file(path, |file| {
        for message in messages {
            let (_, packed) =
                file.iter().nth(message.position).ok_or_else(|| damaged("it changed while being read"))?;
            let template = packed.repr_def().repr_tmpl_num();
            if packed.repr_def().num_points() > packed.grid_def().num_points() {
                return Err(damaged("it has more values than points"));
            }
            match template {
                0 | 2 | 3 | 42 => {}
                40 => return Err(GribProblem::Packing { template, name: "JPEG 2000" }),
                41 => return Err(GribProblem::Packing { template, name: "PNG" }),
                4 => return Err(GribProblem::Packing { template, name: "IEEE" }),
                _ => return Err(GribProblem::Packing { template, name: "of another kind" }),
            }
            let decoder = grib::Grib2SubmessageDecoder::from(packed).map_err(damaged)?;
            take(message, &decoder.dispatch().map_err(damaged)?.collect::<Vec<f32>>());
        }
        Ok(())
    })
}

type SubMessage<'a> = grib::SubMessage<'a, Reader>;

fn height_m(product: &Octets<'_>) -> Result<u32, GribProblem> {
    Ok((product.unsigned(25, 4)? as f64 / 10f64.powi(product.signed(24, 1)? as i32)).round() as u32)
}

/// The type of surface, by WMO table 4.5. MEPS calls the ground a height of 0 m.
fn surface(product: &Octets<'_>) -> Result<u64, GribProblem> {
    Ok(match product.unsigned(23, 1)? {
        ABOVE_GROUND if height_m(product)? == 0 => GROUND,
        surface => surface,
    })
}

/// MEPS is an ensemble, whose member 0 serves as its deterministic run.
fn is_meps_control(message: &SubMessage<'_>) -> bool {
    let member = Octets(message.prod_def().iter().as_slice()).unsigned(36, 1);
    message.identification().centre_id() == METCOOP && member == Ok(0)
}

/// Where the product template says when its window ends. `None` for an instant.
fn window_octet(message: &SubMessage<'_>) -> Option<usize> {
    match message.prod_def().prod_tmpl_num() {
        8 => Some(35),
        11 => Some(38),
        12 => Some(37),
        _ => None,
    }
}

/// By WMO table 4.10. `None` for a statistic of no use here.
fn statistic(message: &SubMessage<'_>) -> Result<Option<Statistic>, GribProblem> {
    let Some(octet) = window_octet(message) else { return Ok(Some(Statistic::Instant)) };
    Ok(match Octets(message.prod_def().iter().as_slice()).unsigned(octet + 12, 1)? {
        0 => Some(Statistic::Mean),
        1 => Some(Statistic::Sum),
        2 => Some(Statistic::Maximum),
        _ => None,
    })
}

/// `None` unless the message is of a deterministic run or of an ensemble's spread.
fn codes(message: &SubMessage<'_>) -> Option<Codes> {
    let product = Octets(message.prod_def().iter().as_slice());
    let octet = |octet| product.unsigned(octet, 1).ok();
    let is_spread = match (message.indicator().discipline, message.prod_def().prod_tmpl_num()) {
        (0, 0 | 8) => false,
        (0, 1 | 11) if is_meps_control(message) => false,
        // In WMO table 4.7, 2 is the standard deviation and 4 the spread.
        (0, 2 | 12) if matches!(octet(35)?, 2 | 4) => true,
        _ => return None,
    };
    Some(Codes {
        centre: message.identification().centre_id(),
        category: octet(10)?,
        number: octet(11)?,
        surface: surface(&product).ok()?,
        height_m: height_m(&product).ok()?,
        statistic: statistic(message).ok()??,
        is_spread,
    })
}

fn main_field(message: &SubMessage<'_>) -> Result<Option<Field>, GribProblem> {
    match (message.indicator().discipline, message.prod_def().prod_tmpl_num()) {
        (0, 0 | 8) => {}
        (0, 1 | 11) if is_meps_control(message) => {}
        (0, 1 | 11) => return Err(GribProblem::Ensemble),
        _ => return Ok(None),
    }
    let is_period = window_octet(message).is_some();
    let product = Octets(message.prod_def().iter().as_slice());
    let centre = message.identification().centre_id();
    let height_m = height_m(&product)?;
    Ok(match (product.unsigned(10, 1)?, product.unsigned(11, 1)?, surface(&product)?, is_period) {
        (2, 2, ABOVE_GROUND, false) => Some(Field::WindU { height_m }),
        (2, 3, ABOVE_GROUND, false) => Some(Field::WindV { height_m }),
        (4, 7, GROUND, false) if centre == NCEP => Some(Field::GlobalAtInstant),
        (category, number, surface, false) => Field::plain(category, number, surface, height_m),
        (4, 3 | 7, GROUND, true) => Some(Field::Global),
        (4, 192, GROUND, true) if centre == NCEP => Some(Field::Global),
        (4, 198, GROUND, true) if centre == DWD => Some(Field::Direct),
        (4, 199, GROUND, true) if centre == DWD => Some(Field::Diffuse),
        _ => None,
    })
}

fn describe(
    position: usize,
    message: &SubMessage<'_>,
    field: Field,
    scale: f64,
) -> Result<Option<Message>, GribProblem> {
    let product = Octets(message.prod_def().iter().as_slice());
    let unit = match product.unsigned(18, 1)? {
        0 => MINUTE,
        1 => HOUR,
        2 => DAY,
        10 => 3 * HOUR,
        11 => 6 * HOUR,
        12 => 12 * HOUR,
        13 => 1,
        other => return Err(damaged(format!("time unit {other} is unknown"))),
    };
    let init_at = Octets(message.identification().iter().as_slice()).time(13)?;
    let since = init_at + product.signed(19, 4)? * unit;
    let valid_at = window_octet(message).map_or(Ok(since), |octet| product.time(octet))?;
    if !PLAUSIBLE.contains(&since) || valid_at < since {
        return Err(damaged("a step is impossible"));
    }
    let statistic = statistic(message)?;
    // GRIB 1 from ECMWF states only when a sum ends, and its conversion makes that a window of no length.
    let since =
        if statistic == Some(Statistic::Sum) && since == valid_at { init_at.min(since) } else { since };
    let scale = match statistic {
        None => return Ok(None),
        Some(Statistic::Maximum) if field.is_radiation() => return Ok(None),
        Some(Statistic::Mean) => scale * (valid_at - since) as f64,
        Some(Statistic::Instant | Statistic::Sum | Statistic::Maximum) => scale,
    };
    let producer = Producer {
        centre: message.identification().centre_id(),
        background_process: product.unsigned(13, 1)?,
        process: product.unsigned(14, 1)?,
    };
    let grid = Grid::new(message.grid_def())?;
    Ok(Some(Message { position, field, grid, producer, init_at, valid_at, since, scale }))
}
