//! What the service does not say of its models: where their runs are described, and what the runs hold.

use chrono::{DateTime, NaiveDate, TimeDelta, Timelike, Utc};

use super::variables::{AT_80M, AT_100M, AT_120M, WindLevel};

const IFS_ARCHIVED_FROM: NaiveDate = NaiveDate::from_ymd_opt(2024, 3, 14).unwrap();
const OTHERS_ARCHIVED_FROM: NaiveDate = NaiveDate::from_ymd_opt(2026, 4, 2).unwrap();

#[derive(Debug, Clone, Copy)]
pub(super) struct Model<'a> {
    /// As the config spells it, and as the lake keeps it.
    pub name: &'a str,
    /// Where its `meta.json` is.
    pub folder: &'a str,
    pub upper_air_job: UpperAirJob,
    /// The hours by which its runs are published, at the latest.
    pub delay_hours: i64,
    pub archived_from: NaiveDate,
    /// The levels above 10 m that it may have, the best for a turbine first.
    pub wind_levels: &'static [WindLevel],
    cycle: Option<Cycle>,
}

/// Which of the service's download jobs brings the wind above 10 m.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum UpperAirJob {
    /// The one that writes the model's `meta.json`.
    Same,
    /// Another, with a `meta.json` in this folder.
    Described(&'static str),
    /// Another, which writes none.
    Undescribed,
}

/// For a model whose runs differ in length, or whose upper air needs proof.
#[derive(Debug, Clone, Copy)]
struct Cycle {
    every_hours: i64,
    /// The runs at multiples of this hour are the long ones.
    long_every_hours: u32,
    long_hours: i64,
    short_hours: i64,
}

impl<'a> Model<'a> {
    pub fn named(name: &'a str) -> Self {
        let unknown = Self {
            name,
            folder: name,
            upper_air_job: UpperAirJob::Same,
            delay_hours: 8,
            archived_from: OTHERS_ARCHIVED_FROM,
            wind_levels: &[AT_100M, AT_120M, AT_80M],
            cycle: None,
        };
        let at_100m = |folder, delay_hours| Self { folder, delay_hours, wind_levels: &[AT_100M], ..unknown };
        let icon = |folder, delay_hours, cycle| Self {
            upper_air_job: UpperAirJob::Undescribed,
            cycle: Some(cycle),
            ..at_100m(if name.ends_with("_native") { name } else { folder }, delay_hours)
        };
        let cycle = |every_hours, long_every_hours, long_hours, short_hours| Cycle {
            every_hours,
            long_every_hours,
            long_hours,
            short_hours,
        };
        // Most models have an older name, without their maker's.
        let makers = ["dwd_", "ncep_", "meteofrance_", "cmc_"];
        let short = makers.iter().find_map(|maker| name.strip_prefix(maker)).unwrap_or(name);
        match short.trim_end_matches("_native") {
            "ecmwf_ifs" => Self { archived_from: IFS_ARCHIVED_FROM, ..at_100m(name, 8) },
            "gfs_global" => {
                Self { upper_air_job: UpperAirJob::Described("ncep_gfs025"), ..at_100m("ncep_gfs013", 7) }
            }
            "gfs013" => at_100m("ncep_gfs013", 7),
            "gfs025" => at_100m("ncep_gfs025", 7),
            "gfs_graphcast025" => at_100m("ncep_gfs_graphcast025", 8),
            "gfs_hrrr" | "hrrr_conus" => Self {
                folder: "ncep_hrrr_conus",
                delay_hours: 3,
                wind_levels: &[AT_80M],
                cycle: Some(cycle(1, 6, 48, 18)),
                ..unknown
            },
            "icon" | "icon_global" => icon("dwd_icon", 5, cycle(6, 12, 180, 120)),
            "icon_eu" => icon("dwd_icon_eu", 4, cycle(3, 6, 120, 30)),
            "icon_d2" => icon("dwd_icon_d2", 2, cycle(3, 3, 48, 48)),
            "metno_nordic" => Self { folder: "metno_nordic_pp", delay_hours: 2, ..unknown },
            "arome_france" | "arome_france0025" => at_100m("meteofrance_arome_france0025", 6),
            "arome_france_hd" => at_100m("meteofrance_arome_france_hd", 6),
            "arpege_world" | "arpege_world025" => at_100m("meteofrance_arpege_world025", 6),
            "arpege_europe" => at_100m("meteofrance_arpege_europe", 6),
            "gem_global" | "gem_gdps" => Self { folder: "cmc_gem_gdps_15km", ..unknown },
            "gem_regional" | "gem_rdps" => Self { folder: "cmc_gem_rdps_10km", ..unknown },
            "gem_hrdps_continental" => Self { folder: "cmc_gem_hrdps", ..unknown },
            "gem_hrdps_west" => Self { folder: "cmc_gem_hrdps_west", ..unknown },
            other if other.starts_with("ecmwf_") => at_100m(name, 8),
            _ => unknown,
        }
    }

    /// A run's last hour, where the model's cycle is known.
    pub fn run_end(&self, init_at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let cycle = self.cycle?;
        let is_long = init_at.hour().is_multiple_of(cycle.long_every_hours);
        Some(init_at + TimeDelta::hours(if is_long { cycle.long_hours } else { cycle.short_hours }))
    }

    /// The last hour that any run before this one reaches.
    pub fn earlier_runs_end(&self, init_at: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let every_hours = self.cycle?.every_hours;
        (1..=24 / every_hours)
            .filter_map(|runs| self.run_end(init_at - TimeDelta::hours(runs * every_hours)))
            .max()
    }
}
