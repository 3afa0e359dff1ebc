//! Picks out the messages that a forecast needs, and decodes them.

use std::{
    fs::File,
    io::{BufReader, Read, Seek, SeekFrom},
    panic::AssertUnwindSafe,
    path::Path,
};

use chrono::NaiveDate;

use super::{
    GribProblem,
    grid::Grid,
    parameter::{Codes, Parameter, Statistic},
};
use crate::{
    WeatherField,
    error::Cause,
    time::{DAY, HOUR, MINUTE, PLAUSIBLE},
    weather_field::{ABOVE_GROUND, GROUND, GribParameter},
};

pub(super) const NCEP: u16 = 7;
const DWD: u16 = 78;
pub(super) const ECMWF: u16 = 98;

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
    /// What goes only into a further field.
    Further(Parameter),
}

impl Field {
    /// Radiation is given over a window of time. Every other main field is given at an instant.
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
    centre: u16,
    pub init_at: i64,
    pub valid_at: i64,
    /// When its window opened, or `valid_at` for an instant.
    pub since: i64,
    /// From its values to the field's unit. Radiation becomes J/m² since its window opened.
    pub scale: f64,
}

impl Message {
    /// The model's name, and the hours after which its runs are usually published in full.
    pub fn model(&self) -> (String, i64) {
        match (self.centre, (self.grid.column_step.abs() * 1e4).round() as u32) {
            (NCEP, _) => ("gfs".into(), 6),
            (ECMWF, _) => ("ecmwf".into(), 8),
            (DWD, 200) => ("icon-d2".into(), 2),
            (DWD, 625) => ("icon-eu".into(), 4),
            (DWD, _) => ("icon".into(), 5),
            (centre, _) => (format!("centre-{centre}"), 8),
        }
    }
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

fn damaged(detail: impl std::fmt::Display) -> GribProblem {
    GribProblem::Damaged(detail.to_string())
}

type Reader = grib::SeekableGrib2Reader<BufReader<File>>;

/// The library asserts and indexes where a damaged file should give an error.
fn with_file<T>(
    path: &Path,
    read: impl FnOnce(grib::Grib2<Reader>) -> Result<T, GribProblem>,
) -> Result<T, Cause> {
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(8).read_to_end(&mut start)).map_err(Cause::unreadable)?;
    match start.as_slice() {
        [b'B', b'Z', b'h', ..] => return Err(GribProblem::Compressed.into()),
        [b'G', b'R', b'I', b'B', _, _, _, 1] => return Err(GribProblem::Edition1.into()),
        _ => {}
    }
    if !ends_with_a_whole_message(path).map_err(Cause::unreadable)? {
        return Err(damaged("its last message has no end").into());
    }
    let file = BufReader::new(File::open(path).map_err(Cause::unreadable)?);
    let outcome =
        std::panic::catch_unwind(AssertUnwindSafe(|| read(grib::from_reader(file).map_err(damaged)?)));
    Ok(outcome.unwrap_or_else(|_| Err(damaged("its data cannot be unpacked")))?)
}

/// The library takes a cut within a message's first bytes for the end of the file. Some writers pad with zeros.
fn ends_with_a_whole_message(path: &Path) -> std::io::Result<bool> {
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4096)))?;
    file.read_to_end(&mut tail)?;
    let end = tail.iter().rposition(|byte| *byte != 0 && !byte.is_ascii_whitespace());
    Ok(end.is_some_and(|end| tail[..=end].ends_with(b"7777")))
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
                    // A window of no length, as at a run's start, holds only zeros.
                    Ok(found) => listing
                        .messages
                        .extend(found.filter(|found| {
                            window_octet(&message).is_none() || found.since < found.valid_at
                        })),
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

/// Where the product template says when its window ends. `None` for an instant.
fn window_octet(message: &SubMessage<'_>) -> Option<usize> {
    match message.prod_def().prod_tmpl_num() {
        8 => Some(35),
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
        // In WMO table 4.7, 2 is the standard deviation and 4 the spread.
        (0, 2 | 12) if matches!(octet(35)?, 2 | 4) => true,
        _ => return None,
    };
    Some(Codes {
        centre: message.identification().centre_id(),
        category: octet(10)?,
        number: octet(11)?,
        surface: octet(23)?,
        height_m: height_m(&product).ok()?,
        statistic: statistic(message).ok()??,
        is_spread,
    })
}

fn main_field(message: &SubMessage<'_>) -> Result<Option<Field>, GribProblem> {
    let is_period = match (message.indicator().discipline, message.prod_def().prod_tmpl_num()) {
        (0, 0) => false,
        (0, 8) => true,
        (0, 1 | 11) => return Err(GribProblem::Ensemble),
        _ => return Ok(None),
    };
    let product = Octets(message.prod_def().iter().as_slice());
    let centre = message.identification().centre_id();
    let height_m = height_m(&product)?;
    Ok(match (product.unsigned(10, 1)?, product.unsigned(11, 1)?, product.unsigned(23, 1)?, is_period) {
        (2, 2, ABOVE_GROUND, false) => Some(Field::WindU { height_m }),
        (2, 3, ABOVE_GROUND, false) => Some(Field::WindV { height_m }),
        (category, number, surface, false) => Field::plain(category, number, surface, height_m),
        (4, 7, GROUND, true) => Some(Field::Global),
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
    let scale = match statistic(message)? {
        None => return Ok(None),
        Some(Statistic::Maximum) if field.is_radiation() => return Ok(None),
        Some(Statistic::Mean) => scale * (valid_at - since) as f64,
        Some(Statistic::Instant | Statistic::Sum | Statistic::Maximum) => scale,
    };
    let (grid, centre) = (Grid::new(message.grid_def())?, message.identification().centre_id());
    Ok(Some(Message { position, field, grid, centre, init_at, valid_at, since, scale }))
}
