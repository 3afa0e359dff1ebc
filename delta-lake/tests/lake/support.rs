use std::time::Duration;

use chrono::TimeDelta;
use gatecast_lake::{Filter, Lake, Lane, Location, Text, Time, table};

table! {
    /// A level over an hour.
    Level in "raw/levels", key tank_id, time start_at..end_at, followed true {
        /// The tank.
        tank_id: Text,
        /// Start of the hour.
        start_at: Time,
        /// Its end.
        end_at: Time,
        /// The level.
        litres: Option<f64>,
    }
}

table! {
    /// Something that is derived from the levels.
    Total in "derived/totals", key tank_id, time at..at, followed false {
        /// The tank.
        tank_id: Text,
        /// When.
        at: Time,
        /// When it was written.
        made_at: Time,
    }
}

pub fn hour(number: i64) -> Time {
    Time::UNIX_EPOCH + TimeDelta::hours(number)
}

pub fn level(tank_id: &str, number: i64, litres: f64) -> Level {
    Level { tank_id: tank_id.into(), start_at: hour(number), end_at: hour(number + 1), litres: Some(litres) }
}

/// A new process's view of the lake in the folder.
pub fn open(folder: &tempfile::TempDir) -> Lake {
    Lake::open(&Location::Folder(folder.path().into()), Duration::from_secs(7200)).unwrap()
}

pub fn append(lake: &Lake, lane: Lane, rows: &[Level]) {
    let mut write = lake.table::<Level>().unwrap().write(lake, lane).unwrap();
    write.append(rows).unwrap();
    write.commit().unwrap();
}

/// The wanted rows' levels, from lowest to highest.
pub fn litres(lake: &Lake, filter: &Filter) -> Vec<f64> {
    let mut all: Vec<_> = lake.rows::<Level>(filter).unwrap().iter().filter_map(|row| row.litres).collect();
    all.sort_by(f64::total_cmp);
    all
}
