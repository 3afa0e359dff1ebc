//! NEM12, the Australian market's format for interval meters. A 200 record names a channel, each 300 record is one of its
//! days, and 400 records give the quality of parts of that day.

use chrono::{NaiveDate, NaiveTime};

use super::{Channels, Direction, Value};
use crate::{
    BadRow,
    time::{DAY, MINUTE, Written},
};

/// Market time is Australian Eastern Standard Time, all year.
const OFFSET_SECONDS: i32 = 10 * 3600;

struct Channel<'a> {
    nmi: &'a str,
    suffix: &'a str,
    direction: Direction,
    unit_kwh: f64,
    interval_seconds: i64,
}

pub(super) fn read(text: &str, channels: &mut Channels) -> Result<(), (u64, String)> {
    // `None` also within a channel that is not of active energy.
    let (mut channel, mut midnight, mut has_ended, mut last_line) = (None::<Channel>, None, false, 0);
    for (line, text) in (1..).zip(text.lines()).filter(|(_, text)| !text.trim_matches([',', ' ']).is_empty())
    {
        let fields = Vec::from_iter(text.split(',').map(|field| field.trim().trim_matches('"')));
        (has_ended, last_line) = (fields[0] == "900", line);
        let read = match (&fields[..], &channel) {
            (["100", version, ..], _) if !version.eq_ignore_ascii_case("NEM12") => {
                return Err((line, format!("{version} holds no interval values; ask for NEM12")));
            }
            (["200", ..], _) => {
                (channel, midnight) = (Channel::new(&fields).map_err(|problem| (line, problem))?, None);
                Ok(())
            }
            (["300", rest @ ..], Some(channel)) => {
                let day = channel.read_day(rest, line, channels);
                midnight = day.as_ref().ok().copied();
                day.map(drop)
            }
            (["400", first, last, quality, ..], Some(channel)) => {
                let (first, last) = first
                    .parse::<u16>()
                    .ok()
                    .zip(last.parse::<u16>().ok())
                    .ok_or((line, "its intervals are not numbers".into()))?;
                let numbers = i64::from(first).max(1)..=i64::from(last).min(DAY / channel.interval_seconds);
                if let Some(midnight) = midnight.filter(|_| !is_measured(quality)) {
                    numbers.for_each(|number| channels.add(channel.value(midnight, number - 1, None, line)));
                }
                Ok(())
            }
            (["100" | "300" | "400" | "500" | "900", ..], _) => Ok(()),
            _ => Err("it is not a NEM12 record".to_owned()),
        };
        channels.bad_rows.extend(read.err().map(|reason| BadRow { line, text: text.into(), reason }));
    }
    if has_ended {
        Ok(())
    } else {
        Err((last_line, "the closing 900 record is missing, so the file is cut short".into()))
    }
}

/// N is no data, and E an estimate of what is yet to be read. Substitutes (S and F) are what gets settled.
fn is_measured(quality: &str) -> bool {
    !quality.starts_with(['N', 'E', 'n', 'e'])
}

impl<'a> Channel<'a> {
    fn new(fields: &[&'a str]) -> Result<Option<Self>, String> {
        let [_, nmi, _, _, suffix, _, _, unit, minutes, ..] = *fields else {
            return Err("a 200 record needs nine fields".into());
        };
        // The format speaks from the grid's side, so a generator's output is "import".
        let direction = match suffix.bytes().next().map(|letter| letter.to_ascii_uppercase()) {
            Some(b'B') => Direction::ToGrid,
            Some(b'E') => Direction::FromGrid,
            _ => return Ok(None),
        };
        let unit_kwh = match unit.to_lowercase().as_str() {
            "wh" => 1e-3,
            "kwh" => 1.0,
            "mwh" => 1e3,
            _ => return Err(format!("channel {suffix} is in {unit:?}; allowed: Wh, kWh or MWh")),
        };
        let minutes =
            (minutes.parse::<i64>().ok().filter(|minutes| (1..=60).contains(minutes) && 60 % minutes == 0))
                .ok_or_else(|| {
                format!("its intervals are {minutes:?} minutes long; allowed: a whole part of an hour")
            })?;
        Ok(Some(Self { nmi, suffix, direction, unit_kwh, interval_seconds: minutes * MINUTE }))
    }

    /// Returns the day's start on the market's clock.
    fn read_day(&self, fields: &[&str], line: u64, channels: &mut Channels) -> Result<i64, String> {
        let count = (DAY / self.interval_seconds) as usize;
        let quality =
            fields.get(count + 1).filter(|quality| quality.starts_with(|c: char| c.is_ascii_alphabetic()));
        let quality = quality.ok_or_else(|| format!("a day needs {count} values, and then its quality"))?;
        let date = NaiveDate::parse_from_str(fields[0], "%Y%m%d")
            .map_err(|_| format!("{:?} is not a date", fields[0]))?;
        let number = |field: &&str| match field.parse::<f64>() {
            _ if field.is_empty() || !is_measured(quality) => Ok(None),
            Ok(number) if number.is_finite() => Ok(Some(number * self.unit_kwh)),
            _ => Err(format!("{field:?} is not a number")),
        };
        let values: Vec<_> = fields[1..=count].iter().map(number).collect::<Result<_, _>>()?;
        let midnight = date.and_time(NaiveTime::MIN).and_utc().timestamp();
        (0..).zip(values).for_each(|(index, kwh)| channels.add(self.value(midnight, index, kwh, line)));
        Ok(midnight)
    }

    fn value(&self, midnight: i64, index: i64, kwh: Option<f64>, line: u64) -> Value<'a> {
        let time =
            |index| Written { wall: midnight + index * self.interval_seconds, offset: Some(OFFSET_SECONDS) };
        let Self { nmi: meter, suffix: channel, direction, .. } = *self;
        Value { meter, channel, direction, span: [time(index), time(index + 1)], kwh, line }
    }
}
