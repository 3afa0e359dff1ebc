//! Information objects as readings, and their time tags as instants.

use chrono::{DateTime, NaiveDate, TimeDelta, TimeZone, Utc};
use chrono_tz::Tz;
use gatecast_wire::Quality;
use iec104::types::InformationObjects;
use iec104::types::information_elements::{Diq, Dpi, Siq, Spi};
use iec104::types::quality_descriptors::Qds;
use iec104::types::time::Cp56Time2a;

use crate::window::Reading;

/// A normalised value is a fraction of full scale, from -1 to just under 1.
const FULL_SCALE: f64 = 32_768.0;

#[derive(Debug)]
pub(super) struct Object {
    pub address: u32,
    /// The value as sent, whatever its quality.
    pub value: f64,
    pub fault: Option<Quality>,
    pub time: Option<Cp56Time2a>,
}

impl Object {
    pub fn reading(&self) -> Reading {
        self.fault.map_or(Ok(self.value), Err)
    }
}

/// The monitored values in an ASDU. Other types give none.
pub(super) fn read(objects: &InformationObjects) -> Vec<Object> {
    use InformationObjects as Objects;
    macro_rules! each {
        ($list:ident, |$o:ident| $value:expr, $time:expr) => {
            $list
                .iter()
                .map(|item| {
                    let $o = &item.object;
                    let (value, fault) = $value;
                    Object { address: item.address, value, fault, time: $time }
                })
                .collect()
        };
    }
    let normalised = |nva: i16| f64::from(nva) / FULL_SCALE;
    match objects {
        Objects::MSpNa1(list) => each!(list, |o| single(&o.siq), None),
        Objects::MSpTa1(list) => each!(list, |o| single(&o.siq), None),
        Objects::MSpTb1(list) => each!(list, |o| single(&o.siq), Some(o.time.clone())),
        Objects::MDpNa1(list) => each!(list, |o| double(&o.diq), None),
        Objects::MDpTa1(list) => each!(list, |o| double(&o.diq), None),
        Objects::MDpTb1(list) => each!(list, |o| double(&o.diq), Some(o.time.clone())),
        Objects::MStNa1(list) => each!(list, |o| measured(o.vti.value, &o.vti.qds), None),
        Objects::MStTb1(list) => each!(list, |o| measured(o.vti.value, &o.vti.qds), Some(o.time.clone())),
        Objects::MMeNa1(list) => each!(list, |o| measured(normalised(o.nva), &o.qds), None),
        Objects::MMeTa1(list) => each!(list, |o| measured(normalised(o.nva), &o.qds), None),
        Objects::MMeTd1(list) => each!(list, |o| measured(normalised(o.nva), &o.qds), Some(o.time.clone())),
        Objects::MMeNd1(list) => each!(list, |o| (normalised(o.nva), None), None),
        Objects::MMeNb1(list) => each!(list, |o| measured(o.sva, &o.qds), None),
        Objects::MMeTb1(list) => each!(list, |o| measured(o.sva, &o.qds), None),
        Objects::MMeTe1(list) => each!(list, |o| measured(o.sva, &o.qds), Some(o.time.clone())),
        Objects::MMeNc1(list) => each!(list, |o| measured(o.value, &o.qds), None),
        Objects::MMeTc1(list) => each!(list, |o| measured(o.value, &o.qds), None),
        Objects::MMeTf1(list) => each!(list, |o| measured(o.value, &o.qds), Some(o.time.clone())),
        Objects::MItNa1(list) => each!(list, |o| (f64::from(o.bcr), fault(o.sqd.iv, false)), None),
        Objects::MItTb1(list) => each!(list, |o| (f64::from(o.bcr), fault(o.sqd.iv, false)), None),
        _ => Vec::new(),
    }
}

fn fault(invalid: bool, doubtful: bool) -> Option<Quality> {
    if invalid { Some(Quality::Bad) } else { doubtful.then_some(Quality::Uncertain) }
}

fn measured(value: impl Into<f64>, qds: &Qds) -> (f64, Option<Quality>) {
    (value.into(), fault(qds.iv || qds.ov, qds.nt || qds.sb || qds.bl))
}

fn single(siq: &Siq) -> (f64, Option<Quality>) {
    (f64::from(siq.spi == Spi::On), fault(siq.iv, siq.nt || siq.sb || siq.bl))
}

/// On is 1 and off is 0. The two states between are a breaker in travel, or a fault.
fn double(diq: &Diq) -> (f64, Option<Quality>) {
    let between = !matches!(diq.dpi, Dpi::On | Dpi::Off);
    (f64::from(diq.dpi == Dpi::On), fault(diq.iv, between || diq.nt || diq.sb || diq.bl))
}

/// How long before `now` a tag lies. In the hour that clocks repeat, the nearer reading is taken: stations do not
/// set the summer-time bit reliably.
pub(super) fn age(tag: &Cp56Time2a, zone: Tz, now: DateTime<Utc>) -> Option<TimeDelta> {
    let date = NaiveDate::from_ymd_opt(2000 + i32::from(tag.year), tag.month.into(), tag.day.into())
        .filter(|_| !tag.iv)?;
    let local =
        date.and_hms_opt(tag.hour.into(), tag.min.into(), 0)? + TimeDelta::milliseconds(tag.ms.into());
    let instants = zone.from_local_datetime(&local);
    [instants.earliest(), instants.latest()]
        .into_iter()
        .flatten()
        .map(|instant| now - instant.to_utc())
        .min_by_key(TimeDelta::abs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_tag_is_read_in_the_station_s_zone_even_in_the_repeated_hour() {
        let tag = Cp56Time2a {
            ms: 1500,
            iv: false,
            min: 30,
            summer_time: false,
            hour: 2,
            weekday: 0,
            day: 26,
            month: 10,
            year: 14,
        };
        for now in ["2014-10-26T00:30:04Z", "2014-10-26T01:30:04Z"] {
            assert_eq!(
                age(&tag, Tz::Europe__Berlin, now.parse().unwrap()),
                Some(TimeDelta::milliseconds(2500))
            );
        }
        assert_eq!(age(&Cp56Time2a { iv: true, ..tag }, Tz::UTC, DateTime::UNIX_EPOCH), None);
    }
}
